package kvferry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"kvferry"
)

const blocks, blockBytes = 64, 4

func cacheOf(data []byte) kvferry.Cache {
	tensor := kvferry.Tensor{Data: data, Axes: "block token dim", Extents: []int64{blocks, 4, 1}}
	group := kvferry.Group{ElementType: "uint8", ElementSize: 1, Tensors: []kvferry.Tensor{tensor}}
	return kvferry.Cache{Groups: []kvferry.Group{group}}
}

func open(t *testing.T) (*kvferry.Transceiver, []byte) {
	data := make([]byte, blocks*blockBytes)
	node, err := kvferry.Open(cacheOf(data), map[string]string{"backend": "shm", "peer_timeout": "60s"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
	return node, data
}

func request(block int) kvferry.Request {
	return kvferry.Request{ID: fmt.Sprint(block), Blocks: [][]int64{{int64(block)}}, Tokens: 4}
}

func expect(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got %v, want %v", err, target)
		}
	}
}

func TestConcurrentSessionsKeepTheirOwnBytesAndAux(t *testing.T) {
	prefill, source := open(t)
	decode, landed := open(t)
	for i := range source {
		source[i] = byte(i)
	}
	var sessions sync.WaitGroup
	sessions.Add(2 * blocks)
	for block := range blocks {
		go func() {
			defer sessions.Done()
			inStruct := &struct {
				name string
				aux  [1]byte
			}{fmt.Sprint("block ", block), [1]byte{byte(block)}}
			_, err := prefill.Send(context.Background(), request(block), inStruct.aux[:])
			expect(t, err, nil)
		}()
		go func() {
			defer sessions.Done()
			got, err := decode.Receive(context.Background(), request(block), []string{prefill.Address()})
			if err != nil || got.Bytes != blockBytes || got.Timings.Total <= 0 || !bytes.Equal(got.Aux, []byte{byte(block)}) {
				t.Errorf("block %d: %+v, %v", block, got, err)
			}
		}()
	}
	runtime.GC()
	sessions.Wait()
	if !bytes.Equal(landed, source) {
		t.Error("the caches differ")
	}
}

func TestACancelledContextEndsBothSides(t *testing.T) {
	prefill, _ := open(t)
	decode, _ := open(t)
	ctx, cancel := context.WithCancelCause(context.Background())
	time.AfterFunc(10*time.Millisecond, func() { cancel(errors.New("the user left")) })
	_, err := prefill.Send(ctx, request(0), nil)
	expect(t, err, kvferry.Cancelled, context.Canceled)

	_, err = decode.Receive(context.Background(), request(0), []string{prefill.Address()})
	expect(t, err, kvferry.Cancelled)
	if kvferry.Retryable(err) {
		t.Errorf("a cancel is retryable: %v", err)
	}
	if !strings.Contains(fmt.Sprint(err), "the user left") {
		t.Errorf("the peer did not hear why: %v", err)
	}
}

func TestAnOfferMayBeExtendedAndCancelledWithNoReceive(t *testing.T) {
	prefill, _ := open(t)
	decode, _ := open(t)
	peers := []string{prefill.Address()}
	expect(t, decode.ExtendRemoteSend("0", peers, time.Minute), nil)
	expect(t, decode.ExtendRemoteSend("0", nil, time.Minute), kvferry.InvalidArgument)
	expect(t, decode.CancelRemoteSend("0", peers, "the user left"), nil)
	_, err := prefill.Send(context.Background(), request(0), nil)
	expect(t, err, kvferry.Cancelled)
}

func TestAContextsDeadlineEndsTheSession(t *testing.T) {
	node, _ := open(t)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	_, err := node.Send(ctx, request(0), nil)
	expect(t, err, context.DeadlineExceeded)
}

func TestCloseEndsSessionsAndRefusesLaterOnes(t *testing.T) {
	node, _ := open(t)
	// Of two sends with one id, one is refused at once, which shows the other is live.
	ended := make(chan error)
	for range 2 {
		go func() {
			_, err := node.Send(context.Background(), request(0), nil)
			ended <- err
		}()
	}
	expect(t, <-ended, kvferry.IDReused)
	node.Close()
	expect(t, <-ended, kvferry.Cancelled)
	_, err := node.Send(context.Background(), request(1), nil)
	expect(t, err, kvferry.InvalidHandle)
}

func expectRetryable(t *testing.T, err error, code kvferry.Code) {
	t.Helper()
	if !errors.Is(err, code) || !kvferry.Retryable(err) {
		t.Errorf("got %v, want a retryable %v", err, code)
	}
}

func TestDrainFinishesLiveSessionsAndRefusesNewOnes(t *testing.T) {
	prefill, _ := open(t)
	decode, _ := open(t)
	ended := make(chan error)
	for range 2 {
		go func() {
			_, err := prefill.Send(context.Background(), request(0), nil)
			ended <- err
		}()
	}
	expect(t, <-ended, kvferry.IDReused)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	expect(t, prefill.Drain(ctx), context.DeadlineExceeded)

	peers := []string{prefill.Address()}
	_, err := decode.Receive(context.Background(), request(1), peers)
	expectRetryable(t, err, kvferry.Draining)
	got, err := decode.Receive(context.Background(), request(0), peers)
	if err != nil || got.Encrypted {
		t.Errorf("%+v, %v", got, err)
	}
	expect(t, prefill.Drain(context.Background()), nil)
	expect(t, <-ended, nil)
}

func TestAnOfferOfAnotherIncarnationIsLost(t *testing.T) {
	prefill, _ := open(t)
	decode, _ := open(t)
	stale := request(0)
	stale.Incarnations = []uint64{decode.Incarnation()}
	_, err := decode.Receive(context.Background(), stale, []string{prefill.Address()})
	expectRetryable(t, err, kvferry.PeerLost)
	_, err = decode.Receive(context.Background(), stale, []string{prefill.Address(), decode.Address()})
	expect(t, err, kvferry.InvalidArgument)
}

func TestBadInputIsRefused(t *testing.T) {
	_, err := kvferry.Open(cacheOf(make([]byte, blocks*blockBytes-1)), nil)
	expect(t, err, kvferry.InvalidArgument)
	_, err = kvferry.Open(cacheOf(make([]byte, blocks*blockBytes)), map[string]string{"bakend": "shm"})
	expect(t, err, kvferry.InvalidArgument)

	node, _ := open(t)
	_, err = node.Send(context.Background(), request(blocks), nil)
	expect(t, err, kvferry.OutOfRange)
	cut := request(0)
	cut.ID = "a\x00b"
	_, err = node.Send(context.Background(), cut, nil)
	expect(t, err, kvferry.InvalidArgument)
}

func TestMetricsAreTextUntilTheClose(t *testing.T) {
	node, _ := open(t)
	if text, err := node.Metrics(); err != nil || !strings.Contains(text, "\nkvferry_live_sessions 0\n") {
		t.Errorf("%q, %v", text, err)
	}
	node.Close()
	if _, err := node.Metrics(); err == nil {
		t.Error("a closed transceiver gave metrics")
	}
}

func TestBfloat16LandsAsScaledFP8(t *testing.T) {
	ones, twos := bytes.Repeat([]byte{0x80, 0x3f}, blocks*blockBytes), make([]byte, blocks*blockBytes)
	wide, narrow := cacheOf(ones), cacheOf(twos)
	wide.Groups[0].ElementType, wide.Groups[0].ElementSize = "bfloat16", 2
	narrow.Groups[0].ElementType, narrow.Groups[0].Scales, narrow.Convert = "float8_e4m3fn", []float32{0.5}, true
	var nodes []*kvferry.Transceiver
	for _, cache := range []kvferry.Cache{wide, narrow} {
		node, err := kvferry.Open(cache, map[string]string{"backend": "shm", "peer_timeout": "60s"})
		if err != nil {
			t.Fatal(err)
		}
		defer node.Close()
		nodes = append(nodes, node)
	}
	go nodes[0].Send(context.Background(), request(0), nil)
	delivery, err := nodes[1].Receive(context.Background(), request(0), []string{nodes[0].Address()})
	if err != nil || delivery.WireBytes != blockBytes || !bytes.Equal(twos[:5], []byte{0x40, 0x40, 0x40, 0x40, 0}) {
		t.Errorf("got %+v, %v and %x", delivery, err, twos[:5])
	}
}
