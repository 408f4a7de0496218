package kvferry

// #include <kvferry.h>
import "C"

import (
	"context"
	"fmt"
	"slices"
	"time"
	"unsafe"
)

// Request is one attempt to move one request's cache.
type Request struct {
	ID         string    // Names the attempt, on both sides. For an offer, it is the key.
	Blocks     [][]int64 // This rank's, for each group of its cache.
	Tokens     uint64
	FirstToken uint64 // Earlier ones do not move: the receiver has them already.

	// For Receive: none, or each peer's Incarnation as it began the send. If one
	// has restarted, the receive then fails at once.
	Incarnations []uint64

	// When kvferry may first touch the blocks. By default that is at once on the
	// host, and on a device after what is queued on its default stream.
	Ready Ready
}

// Delivery is what a successful transfer reports.
type Delivery struct {
	Bytes     uint64
	Aux       []byte // On the receiving side, what the sender attached.
	Transport string // Such as "ucx/tcp".
	Timings   Timings
	Encrypted bool   // Every one of Bytes crossed encrypted.
	WireBytes uint64 // What Bytes took on the wire, once converted and compressed.
}

// GroupDelivery is how a send ended for one receiving group.
type GroupDelivery struct {
	Instance string // The group's instance option.
	Peer     string // The address of its lowest rank that was heard from.
	Ranks    uint32 // 0 if none of them asked.
	Bytes    uint64
	Err      error
}

// Timings is the time by stage: see docs/operating.md. Stages overlap, so they
// need not add up to the total.
type Timings struct {
	Total, PeerWait, Admission, Planning, Gather, Wire, Scatter time.Duration
}

func timingsOf(result *C.kvf_result) Timings {
	spent := func(seconds C.double) time.Duration { return time.Duration(seconds * 1e9) }
	return Timings{
		spent(result.total_seconds), spent(result.peer_wait_seconds), spent(result.admission_seconds),
		spent(result.planning_seconds), spent(result.gather_seconds), spent(result.wire_seconds),
		spent(result.scatter_seconds),
	}
}

// Send sends a request's cache, with up to 1 MiB of aux, and waits until it has
// landed. Without a deadline in ctx, the timeout option applies.
func (t *Transceiver) Send(ctx context.Context, request Request, aux []byte) (Delivery, error) {
	return t.send(ctx, request, aux, 1)
}

// SendToMany is Send for that many groups of ranks. It waits until each has succeeded
// or failed, and says which. The error is nil only if all have succeeded.
func (t *Transceiver) SendToMany(
	ctx context.Context, request Request, aux []byte, receivers int,
) ([]GroupDelivery, error) {
	if receivers < 1 {
		return nil, failure(InvalidArgument, fmt.Sprintf("receivers is %d, and must be 1 or more", receivers))
	}
	var groups []GroupDelivery
	_, err := t.send(ctx, request, aux, receivers, func(op C.kvf_op) { groups = deliveries(op, receivers) })
	return groups, err
}

func (t *Transceiver) send(
	ctx context.Context, request Request, aux []byte, receivers int, inspect ...func(C.kvf_op),
) (Delivery, error) {
	var a arguments
	args := C.kvf_send_args{
		size:        C.sizeof_kvf_send_args,
		id:          a.text(request.ID),
		blocks:      request.blocks(&a),
		group_count: C.size_t(len(request.Blocks)),
		tokens:      C.uint64_t(request.Tokens),
		aux:         a.bytes(aux),
		timeout:     timeout(ctx),
		receivers:   C.uint64_t(receivers),
	}
	request.Ready.describe(t.place, &args.ready)
	return t.run(ctx, &a, func(op *C.kvf_op) *C.kvf_error { return C.kvf_send(t.handle, &args, op) }, inspect...)
}

// Receive asks every sending rank, in peers, for a request's cache, and waits
// until it has landed. After a failure, the blocks' contents are unspecified.
func (t *Transceiver) Receive(ctx context.Context, request Request, peers []string) (Delivery, error) {
	return t.ask(ctx, request, peers, false)
}

func (t *Transceiver) ask(ctx context.Context, request Request, peers []string, pulls bool) (Delivery, error) {
	var a arguments
	if count := len(request.Incarnations); count != 0 && count != len(peers) {
		a.refuse(fmt.Sprintf("there are %d incarnations for %d peers", count, len(peers)))
	}
	incarnations := slices.Clone(request.Incarnations) // As in arguments.bytes.
	args := C.kvf_receive_args{
		size:         C.sizeof_kvf_receive_args,
		id:           a.text(request.ID),
		peers:        a.texts(peers),
		peer_count:   C.size_t(len(peers)),
		blocks:       request.blocks(&a),
		group_count:  C.size_t(len(request.Blocks)),
		tokens:       C.uint64_t(request.Tokens),
		timeout:      timeout(ctx),
		incarnations: (*C.uint64_t)(unsafe.Pointer(pin(&a.Pinner, incarnations))),
	}
	request.Ready.describe(t.place, &args.ready)
	return t.run(ctx, &a, func(op *C.kvf_op) *C.kvf_error {
		if pulls {
			return C.kvf_pull(t.handle, &args, op)
		}
		return C.kvf_receive(t.handle, &args, op)
	})
}

// ExtendRemoteSend has peers keep the request named id for lease more, while this rank
// is not ready to Receive it. It does not wait for them.
func (t *Transceiver) ExtendRemoteSend(id string, peers []string, lease time.Duration) error {
	var a arguments
	defer a.Unpin()
	name, addresses := a.text(id), a.texts(peers)
	if a.err != nil {
		return a.err
	}
	return check(C.kvf_transceiver_extend_remote_send(t.handle, name, addresses, C.size_t(len(peers)), seconds(lease)))
}

// CancelRemoteSend tells peers that this rank will not Receive the request named id.
// It does not wait for them.
func (t *Transceiver) CancelRemoteSend(id string, peers []string, reason string) error {
	var a arguments
	defer a.Unpin()
	name, addresses, why := a.text(id), a.texts(peers), a.optionalText(reason)
	if a.err != nil {
		return a.err
	}
	return check(C.kvf_transceiver_cancel_remote_send(t.handle, name, addresses, C.size_t(len(peers)), why))
}

func (r Request) blocks(a *arguments) *C.kvf_blocks {
	lists := make([]C.kvf_blocks, len(r.Blocks))
	for i, ids := range r.Blocks {
		lists[i] = C.kvf_blocks{
			size:        C.sizeof_kvf_blocks,
			ids:         a.integers(ids),
			count:       C.size_t(len(ids)),
			first_token: C.uint64_t(r.FirstToken),
		}
	}
	return pin(&a.Pinner, lists)
}

func timeout(ctx context.Context) C.double {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	return seconds(time.Until(deadline))
}

// seconds is never 0, which would mean the timeout option.
func seconds(span time.Duration) C.double { return C.double(max(span, time.Nanosecond).Seconds()) }

func errorOf(code C.kvf_code, message *C.char, retryable C.int32_t) error {
	if code == C.KVF_OK {
		return nil
	}
	err := failure(Code(code), C.GoString(message))
	if retryable != 0 {
		return retryableError{err}
	}
	return err
}

func deliveries(send C.kvf_op, receivers int) []GroupDelivery {
	raw := make([]C.kvf_delivery, receivers)
	raw[0].size = C.sizeof_kvf_delivery
	var count C.size_t
	C.kvf_error_free(C.kvf_send_deliveries(send, &raw[0], C.size_t(receivers), &count))
	groups := make([]GroupDelivery, count)
	for i, one := range raw[:count] {
		err := errorOf(one.code, one.message, one.retryable)
		groups[i] = GroupDelivery{C.GoString(one.instance), C.GoString(one.peer), uint32(one.ranks), uint64(one.bytes), err}
	}
	return groups
}

func outcome(op C.kvf_op) (Delivery, error) {
	result := C.kvf_result{size: C.sizeof_kvf_result}
	if err := check(C.kvf_op_wait(op, -1, &result)); err != nil {
		return Delivery{}, err
	}
	if err := errorOf(result.code, result.message, result.retryable); err != nil {
		return Delivery{}, err
	}
	return Delivery{
		Bytes:     uint64(result.bytes),
		Aux:       C.GoBytes(result.aux.data, C.int(result.aux.length)),
		Transport: C.GoString(result.transport),
		Timings:   timingsOf(&result),
		Encrypted: result.encrypted != 0,
		WireBytes: uint64(result.wire_bytes),
	}, nil
}
