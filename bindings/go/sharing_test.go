package kvferry_test

import (
	"context"
	"testing"
	"time"

	"kvferry"
)

func TestASendReportsEachOfItsReceivers(t *testing.T) {
	prefill, source := open(t)
	decode, landed := open(t)
	quitter, _ := open(t)
	copy(source, "abcd")
	peers := []string{prefill.Address()}
	received := make(chan error)
	go func() {
		_, err := decode.Receive(context.Background(), request(0), peers)
		expect(t, quitter.CancelRemoteSend("0", peers, "the user left"), nil)
		received <- err
	}()
	groups, err := prefill.SendToMany(context.Background(), request(0), nil, 2)
	expect(t, <-received, nil)
	expect(t, err, kvferry.Cancelled)
	if len(groups) != 2 || groups[0] != (kvferry.GroupDelivery{Peer: decode.Address(), Ranks: 1, Bytes: 4}) {
		t.Fatalf("got %+v", groups)
	}
	expect(t, groups[1].Err, kvferry.Cancelled)
	if string(landed[:4]) != "abcd" {
		t.Errorf("got %q", landed[:4])
	}
}

func TestAnOfferIsPulledUntilItIsWithdrawn(t *testing.T) {
	owner, source := open(t)
	replica, landed := open(t)
	copy(source, "abcd")
	offer, err := owner.Offer(request(0), []byte("note"), time.Minute)
	expect(t, err, nil)
	expect(t, offer.Renew(time.Hour), nil)
	_, err = owner.Offer(request(0), nil, time.Minute)
	expect(t, err, kvferry.IDReused)
	pull := func() (kvferry.Delivery, error) {
		return replica.Pull(context.Background(), request(0), []string{owner.Address()})
	}
	for range 2 {
		clear(landed)
		if got, err := pull(); err != nil || string(got.Aux) != "note" || string(landed[:4]) != "abcd" {
			t.Errorf("got %+v, %v, %q", got, err, landed[:4])
		}
	}
	if offer.Done() {
		t.Error("the offer ended by itself")
	}
	for range 2 {
		_, err = offer.Withdraw()
		expect(t, err, nil)
	}
	_, err = pull()
	expect(t, err, kvferry.NotGranted)
}

func TestOnlyAReadableAgentIsRead(t *testing.T) {
	spans := []kvferry.Span{{Source: 3, Destination: 1, Length: 1}}
	landed := []byte("....")
	peer, _ := agentsFor(t, kvferry.Readable, landed, []byte("abcd"))
	_, err := peer.Read(context.Background(), spans)
	if err != nil || string(landed) != ".d.." {
		t.Errorf("got %q, %v", landed, err)
	}
	_, err = peer.Write(context.Background(), spans, 0)
	expect(t, err, kvferry.NotGranted)
	peer, _ = agents(t, []byte("...."), []byte("abcd"))
	_, err = peer.Read(context.Background(), spans)
	expect(t, err, kvferry.NotGranted)
}
