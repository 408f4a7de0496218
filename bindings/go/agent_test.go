package kvferry_test

import (
	"context"
	"testing"

	"kvferry"
)

func agents(t *testing.T, source, landed []byte) (*kvferry.Peer, *kvferry.Agent) {
	return agentsFor(t, kvferry.Writable, source, landed)
}

func agentsFor(t *testing.T, access kvferry.Access, own, peers []byte) (*kvferry.Peer, *kvferry.Agent) {
	var pair [2]*kvferry.Agent
	for i, memory := range [][]byte{own, peers} {
		agent, err := kvferry.OpenAgentFor(access, memory, map[string]string{"backend": "shm", "peer_timeout": "60s"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { agent.Close() })
		pair[i] = agent
	}
	invitation, err := pair[1].Invitation()
	expect(t, err, nil)
	_, err = pair[0].AddPeer(invitation[:20])
	expect(t, err, kvferry.InvalidArgument)
	peer, err := pair[0].AddPeer(invitation)
	if err != nil {
		t.Fatal(err)
	}
	return peer, pair[1]
}

func TestAWriteLandsOnlyUntilItsScopeIsFenced(t *testing.T) {
	landed := []byte("....")
	peer, receiver := agents(t, []byte("abcd"), landed)
	write := func(destination uint64) error {
		spans := []kvferry.Span{{Source: 3, Destination: destination, Length: 1}}
		_, err := peer.Write(context.Background(), spans, 7)
		return err
	}
	scope, err := receiver.Scope(7)
	expect(t, err, nil)
	expect(t, write(1), nil)
	expect(t, scope.Fence(), nil)
	expect(t, write(2), kvferry.Cancelled)
	if string(landed) != ".d.." {
		t.Errorf("got %q", landed)
	}
}

func TestAMessageWaitsInTheInbox(t *testing.T) {
	peer, receiver := agents(t, nil, nil)
	expect(t, peer.Notify(context.Background(), []byte("hello")), nil)
	if message, err := receiver.Expect(context.Background()); string(message) != "hello" {
		t.Errorf("got %q, %v", message, err)
	}
}
