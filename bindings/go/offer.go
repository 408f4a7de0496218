package kvferry

// #include <kvferry.h>
import "C"

import (
	"context"
	"sync"
	"time"
)

// Offer is blocks that any number of ranks may Pull. It must be withdrawn, even
// after it has ended by itself.
type Offer struct {
	op       C.kvf_op
	mutex    sync.Mutex // Withdraw frees what the others read.
	released bool
	totals   Delivery
	err      error
}

// Offer lets any number of ranks Pull the request's blocks, each with aux, under the
// key request.ID. The blocks must not change until the offer has ended.
func (t *Transceiver) Offer(request Request, aux []byte, lease time.Duration) (*Offer, error) {
	var a arguments
	defer a.Unpin()
	args := C.kvf_offer_args{
		size:        C.sizeof_kvf_offer_args,
		key:         a.text(request.ID),
		blocks:      request.blocks(&a),
		group_count: C.size_t(len(request.Blocks)),
		tokens:      C.uint64_t(request.Tokens),
		aux:         a.bytes(aux),
		lease:       seconds(lease),
	}
	request.Ready.describe(t.place, &args.ready)
	if a.err != nil {
		return nil, a.err
	}
	var op C.kvf_op
	if err := check(C.kvf_offer(t.handle, &args, &op)); err != nil {
		return nil, err
	}
	offer := &Offer{op: op}
	if offer.Done() { // It was refused, as when its key is on offer already.
		_, err := offer.Withdraw()
		return nil, err
	}
	return offer, nil
}

// Pull is Receive, from what peers have on offer under the key request.ID. It may be
// repeated, and may take fewer tokens than were offered.
func (t *Transceiver) Pull(ctx context.Context, request Request, peers []string) (Delivery, error) {
	return t.ask(ctx, request, peers, true)
}

// Renew moves the end of the lease to that long from now, unless it is later already.
func (o *Offer) Renew(lease time.Duration) error { return check(C.kvf_op_extend(o.op, seconds(lease))) }

// Done says whether the offer has ended, as it does by itself when its lease runs out.
func (o *Offer) Done() bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	result := C.kvf_result{size: C.sizeof_kvf_result}
	return check(C.kvf_op_wait(o.op, 0, &result)) != nil || result.done != 0
}

// Withdraw ends the offer, and fails the pulls under way. It waits only for local
// copies, and on return the blocks may be reused. It reports what all pulls moved, or
// why the offer had ended already. It may be called twice.
func (o *Offer) Withdraw() (Delivery, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.released {
		return o.totals, o.err
	}
	if err := check(C.kvf_offer_withdraw(o.op)); err != nil {
		return Delivery{}, err
	}
	o.totals, o.err = outcome(o.op)
	C.kvf_error_free(C.kvf_op_release(o.op))
	o.released = true
	return o.totals, o.err
}
