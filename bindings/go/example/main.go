// Without an argument, this prints ADDRESS/INCARNATION and sends a request's
// cache. Given that, or the address alone, it receives the cache and checks it.
// Choose a backend with KVFERRY_BACKEND.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"

	"kvferry"
)

const layers, blocks, blockBytes = 2, 8, 2 * 16 * 4 * 64

// computed is what this example's "model" puts in a layer of a request's block.
func computed(block, layer int) []byte {
	values := make([]byte, blockBytes)
	for i := range values {
		values[i] = byte((i + 3*layer + 5*block) % 251)
	}
	return values
}

func run(ctx context.Context, peers []string) error {
	group := kvferry.Group{ElementType: "uint8", ElementSize: 1}
	for layer := range uint32(layers) {
		group.Tensors = append(group.Tensors, kvferry.Tensor{
			Data:    make([]byte, blocks*blockBytes),
			Layer:   layer,
			Axes:    "block kv token head dim",
			Extents: []int64{blocks, 2, 16, 4, 64},
		})
	}
	node, err := kvferry.Open(kvferry.Cache{Groups: []kvferry.Group{group}}, nil)
	if err != nil {
		return err
	}
	defer node.Close()

	request := kvferry.Request{ID: "example", Blocks: [][]int64{{6, 3}}, Tokens: 32}
	eachBlock := func(visit func(held, wanted []byte)) {
		for layer, tensor := range group.Tensors {
			for block, id := range request.Blocks[0] {
				visit(tensor.Data[id*blockBytes:][:blockBytes], computed(block, layer))
			}
		}
	}

	if len(peers) == 0 {
		eachBlock(func(held, wanted []byte) { copy(held, wanted) })
		fmt.Printf("%s/%d\n", node.Address(), node.Incarnation())
		_, err = node.Send(ctx, request, []byte("go"))
		return err
	}

	request.Incarnations = make([]uint64, len(peers))
	for i, peer := range peers {
		if address, incarnation, found := strings.Cut(peer, "/"); found {
			peers[i] = address
			if request.Incarnations[i], err = strconv.ParseUint(incarnation, 10, 64); err != nil {
				return err
			}
		}
	}
	delivery, err := node.Receive(ctx, request, peers)
	if err != nil {
		return err
	}
	eachBlock(func(held, wanted []byte) {
		if !bytes.Equal(held, wanted) {
			err = errors.New("a block differs")
		}
	})
	fmt.Printf("%d bytes from %s over %s\n", delivery.Bytes, delivery.Aux, delivery.Transport)
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
