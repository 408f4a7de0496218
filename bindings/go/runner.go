package kvferry

// #include <kvferry.h>
import "C"

import (
	"context"
	"fmt"
	"strings"
	"sync"
)

// runner waits for the ops of one transceiver or agent.
type runner struct {
	queue C.kvf_queue

	sessions sync.RWMutex // Each running session holds it for reading.
	waiters  sync.Map     // From a C.kvf_op to the channel to close when it is done.
}

// dispatch wakes sessions until the queue closes, so that they share one thread.
func (r *runner) dispatch() {
	ops := make([]C.kvf_op, 256)
	var count C.size_t
	for check(C.kvf_queue_poll(r.queue, -1, &ops[0], C.size_t(len(ops)), &count)) == nil {
		for _, op := range ops[:count] {
			if done, ok := r.waiters.LoadAndDelete(op); ok {
				close(done.(chan struct{}))
			}
		}
	}
}

// run starts a session even if ctx is done, so that the peer hears of the cancel.
// Each of inspect sees the op once it is done.
func (r *runner) run(
	ctx context.Context, a *arguments, start func(*C.kvf_op) *C.kvf_error, inspect ...func(C.kvf_op),
) (Delivery, error) {
	defer a.Unpin()
	if a.err != nil {
		return Delivery{}, a.err
	}
	r.sessions.RLock()
	defer r.sessions.RUnlock()
	var op C.kvf_op
	if err := check(start(&op)); err != nil {
		return Delivery{}, err
	}
	defer func() { C.kvf_error_free(C.kvf_op_release(op)) }()

	done := make(chan struct{})
	r.waiters.Store(op, done)
	defer r.waiters.Delete(op)
	if err := check(C.kvf_queue_watch(r.queue, op)); err != nil {
		return Delivery{}, err
	}
	select {
	case <-done:
	case <-ctx.Done():
		reason := strings.ReplaceAll(context.Cause(ctx).Error(), "\x00", "")
		C.kvf_error_free(C.kvf_op_cancel(op, a.text(reason)))
		<-done
	}
	for _, look := range inspect {
		look(op)
	}
	delivery, err := outcome(op)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w (%w)", err, ctx.Err())
	}
	return delivery, err
}

// stop is for once the ops' owner has closed.
func (r *runner) stop() {
	r.sessions.Lock()
	defer r.sessions.Unlock()
	C.kvf_error_free(C.kvf_queue_close(r.queue))
}
