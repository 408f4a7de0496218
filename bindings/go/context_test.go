package kvferry_test

import (
	"bytes"
	"context"
	"testing"

	"kvferry"
)

func TestContextParallelRanksGetTheirOwnTokens(t *testing.T) {
	for _, test := range []struct {
		interleave uint64
		replicated bool
		want       [2][]byte
	}{
		{0, false, [2][]byte{{1, 3, 5, 7, 0, 0, 0, 0}, {2, 4, 6, 0, 0, 0, 0, 0}}},
		{3, false, [2][]byte{{1, 2, 3, 7, 0, 0, 0, 0}, {4, 5, 6, 0, 0, 0, 0, 0}}},
		{kvferry.CPContiguous, false, [2][]byte{{1, 2, 3, 4, 0, 0, 0, 0}, {5, 6, 7, 0, 0, 0, 0, 0}}},
		{3, true, [2][]byte{{1, 2, 3, 4, 5, 6, 7, 0}, {1, 2, 3, 4, 5, 6, 7, 0}}},
	} {
		prefill, source := open(t)
		copy(source, []byte{1, 2, 3, 4, 5, 6, 7, 8})
		wanted := kvferry.Request{ID: "r", Blocks: [][]int64{{0, 1}}, Tokens: 7}
		sent := make(chan error)
		go func() {
			_, err := prefill.Send(context.Background(), wanted, nil)
			sent <- err
		}()
		for rank, want := range test.want {
			landed := make([]byte, blocks*blockBytes)
			cache := cacheOf(landed)
			cache.CPRank, cache.CPSize, cache.CPInterleave = uint32(rank), 2, test.interleave
			cache.Groups[0].CPReplicated = test.replicated
			decode, err := kvferry.Open(cache, map[string]string{"backend": "shm", "peer_timeout": "60s"})
			if err != nil {
				t.Fatal(err)
			}
			defer decode.Close()
			_, err = decode.Receive(context.Background(), wanted, []string{prefill.Address()})
			expect(t, err, nil)
			if !bytes.Equal(landed[:8], want) {
				t.Errorf("%+v: rank %d has %v", test, rank, landed[:8])
			}
		}
		expect(t, <-sent, nil)
	}
}
