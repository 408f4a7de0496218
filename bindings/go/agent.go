package kvferry

// #include <kvferry.h>
import "C"

import (
	"context"
	"encoding/binary"
	"runtime"
	"sync"
	"unsafe"
)

// Agent is the layer below transceivers: memory that peers write or read by
// offset, and an inbox. Any goroutine may use it. It must be closed.
type Agent struct {
	runner
	handle  C.kvf_agent
	region  C.kvf_region
	token   C.kvf_token
	memory  runtime.Pinner
	closing sync.Mutex // Close frees the info that Invitation reads.
}

// Access is what peers may do with an agent's memory. The two may be joined by |.
type Access uint32

const (
	Writable Access = C.KVF_ACCESS_WRITE
	Readable Access = C.KVF_ACCESS_READ
)

// Span is bytes of one write or read, by their offsets in the memory that they
// leave and enter.
type Span struct{ Source, Destination, Length uint64 }

// Peer is an agent to write to or read from.
type Peer struct {
	agent  *Agent
	handle C.kvf_peer
	token  C.kvf_token
	region C.uint64_t
}

// Scope is writes that can be called off together.
type Scope struct{ handle C.kvf_scope }

// OpenAgent lets any peer that has the invitation write memory, and keeps it pinned
// until Close. For the options, see docs/options.md.
func OpenAgent(memory []byte, options map[string]string) (*Agent, error) {
	return OpenAgentFor(Writable, memory, options)
}

// OpenAgentFor is OpenAgent, where access says what peers may do.
func OpenAgentFor(access Access, memory []byte, options map[string]string) (*Agent, error) {
	agent := &Agent{}
	if err := agent.open(access, memory, options); err != nil {
		agent.Close()
		return nil, err
	}
	go agent.dispatch()
	return agent, nil
}

func (g *Agent) open(access Access, memory []byte, options map[string]string) error {
	var a arguments
	defer a.Unpin()
	settings := a.options(options)
	if a.err != nil {
		return a.err
	}
	if err := check(C.kvf_queue_open(&g.queue)); err != nil {
		return err
	}
	if err := check(C.kvf_agent_open(settings, C.size_t(len(options)), &g.handle)); err != nil {
		return err
	}
	data, length := unsafe.Pointer(pin(&g.memory, memory)), C.uint64_t(len(memory))
	if err := check(C.kvf_region_register(g.handle, data, length, C.kvf_memory{}, &g.region)); err != nil {
		return err
	}
	whole := C.kvf_span{region: g.region.id, length: length}
	return check(C.kvf_grant_open_for(g.handle, C.uint32_t(access), &whole, 1, C.kvf_ready{}, new(C.kvf_grant), &g.token))
}

// Invitation is what a peer needs for AddPeer: the grant's token, the region's id
// and the agent's info.
func (g *Agent) Invitation() ([]byte, error) {
	g.closing.Lock()
	defer g.closing.Unlock()
	var info C.kvf_bytes
	if err := check(C.kvf_agent_info(g.handle, &info)); err != nil {
		return nil, err
	}
	token := g.token
	invitation := C.GoBytes(unsafe.Pointer(&token), C.sizeof_kvf_token)
	invitation = binary.LittleEndian.AppendUint64(invitation, uint64(g.region.id))
	return append(invitation, C.GoBytes(info.data, C.int(info.length))...), nil
}

// AddPeer makes the agent that gave invitation a target, without contacting it.
func (g *Agent) AddPeer(invitation []byte) (*Peer, error) {
	const tokenEnd, regionEnd = C.sizeof_kvf_token, C.sizeof_kvf_token + 8
	if len(invitation) < regionEnd {
		return nil, failure(InvalidArgument, "the invitation is cut short")
	}
	var a arguments
	defer a.Unpin()
	var handle C.kvf_peer
	if err := check(C.kvf_peer_add(g.handle, a.bytes(invitation[regionEnd:]), &handle)); err != nil {
		return nil, err
	}
	region := C.uint64_t(binary.LittleEndian.Uint64(invitation[tokenEnd:]))
	return &Peer{g, handle, *(*C.kvf_token)(unsafe.Pointer(&invitation[0])), region}, nil
}

// Scope admits the writes that carry number, which names one attempt, until it is fenced.
func (g *Agent) Scope(number uint64) (Scope, error) {
	var handle C.kvf_scope
	err := check(C.kvf_scope_open(g.handle, C.uint64_t(number), &handle))
	return Scope{handle}, err
}

// Expect waits for the oldest unclaimed message from Peer.Notify.
func (g *Agent) Expect(ctx context.Context) ([]byte, error) {
	arrival, err := g.run(ctx, &arguments{}, func(op *C.kvf_op) *C.kvf_error {
		return C.kvf_agent_expect(g.handle, timeout(ctx), op)
	})
	return arrival.Aux, err
}

// Close cancels all work and lets go of the memory. It never fails, and may be
// called twice.
func (g *Agent) Close() error {
	g.closing.Lock()
	defer g.closing.Unlock()
	C.kvf_error_free(C.kvf_agent_close(g.handle))
	g.stop()
	g.memory.Unpin()
	return nil
}

// Fence stops the scope's writes. On return nothing of them can land. It waits only
// for local copies.
func (s Scope) Fence() error { return check(C.kvf_scope_fence(s.handle)) }

// Write waits until the spans have landed. Unless scope is 0, they land only while
// the peer has that scope open.
func (p *Peer) Write(ctx context.Context, spans []Span, scope uint64) (Delivery, error) {
	var a arguments
	source, destination := lists(&a, spans, p.agent.region.id, p.region)
	args := C.kvf_write_args{
		size:        C.sizeof_kvf_write_args,
		token:       p.token,
		source:      source,
		destination: destination,
		timeout:     timeout(ctx),
		scope:       C.uint64_t(scope),
	}
	return p.agent.run(ctx, &a, func(op *C.kvf_op) *C.kvf_error { return C.kvf_write(p.handle, &args, op) })
}

// Read waits until the spans of the peer's memory, which must be Readable, have landed
// in this agent's.
func (p *Peer) Read(ctx context.Context, spans []Span) (Delivery, error) {
	var a arguments
	source, destination := lists(&a, spans, p.region, p.agent.region.id)
	args := C.kvf_read_args{
		size:        C.sizeof_kvf_read_args,
		token:       p.token,
		source:      source,
		destination: destination,
		timeout:     timeout(ctx),
	}
	return p.agent.run(ctx, &a, func(op *C.kvf_op) *C.kvf_error { return C.kvf_read(p.handle, &args, op) })
}

func lists(a *arguments, spans []Span, from, to C.uint64_t) (C.kvf_list, C.kvf_list) {
	source, destination := make([]C.kvf_span, len(spans)), make([]C.kvf_span, len(spans))
	for i, span := range spans {
		source[i] = C.kvf_span{from, C.uint64_t(span.Source), C.uint64_t(span.Length)}
		destination[i] = C.kvf_span{to, C.uint64_t(span.Destination), C.uint64_t(span.Length)}
	}
	count := C.size_t(len(spans))
	return C.kvf_list{spans: pin(&a.Pinner, source), span_count: count},
		C.kvf_list{spans: pin(&a.Pinner, destination), span_count: count}
}

// Notify sends 1 byte to 1 MiB for the peer's Expect, and waits until it has arrived.
func (p *Peer) Notify(ctx context.Context, message []byte) error {
	var a arguments
	text := a.bytes(message)
	_, err := p.agent.run(ctx, &a, func(op *C.kvf_op) *C.kvf_error {
		return C.kvf_peer_notify(p.handle, text, timeout(ctx), op)
	})
	return err
}

// Close cancels the writes and reads made through the peer.
func (p *Peer) Close() error { return check(C.kvf_peer_release(p.handle)) }
