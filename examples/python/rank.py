"""Without an argument, prints ADDRESS/INCARNATION and sends a request's cache. Given
that, or the address alone, receives the cache and checks it.
Choose a backend with KVFERRY_BACKEND.
"""

import sys

import kvferry
import numpy as np

LAYERS, BLOCK_SHAPE = 2, (2, 16, 4, 64)
BLOCKS = [5, 2]


def computed():
    """What this example's "model" puts in the request's blocks."""
    layer, block, byte = np.ogrid[:LAYERS, : len(BLOCKS), : np.prod(BLOCK_SHAPE)]
    return ((byte + 3 * layer + 5 * block) % 251).reshape(LAYERS, len(BLOCKS), *BLOCK_SHAPE)


def main(peers):
    memory = np.zeros((LAYERS, 8, *BLOCK_SHAPE), np.uint8)
    with kvferry.Transceiver(kvferry.KvCache(memory, "layer block kv token head dim")) as node:
        if peers:
            addresses, _, lives = zip(*(peer.partition("/") for peer in peers), strict=True)
            incarnations = [int(life or 0) for life in lives]
            result = node.receive(
                "example", addresses, BLOCKS, 32, incarnations=incarnations
            ).wait()
        else:
            memory[:, BLOCKS] = computed()
            print(f"{node.address}/{node.incarnation}", flush=True)
            result = node.send("example", BLOCKS, tokens=32, aux=b"python").wait()
    if not result.ok:
        sys.exit(result.message)
    if peers:
        assert np.array_equal(memory[:, BLOCKS], computed())
        print(f"{result.bytes} bytes from {result.aux.decode()} over {result.transport}")


if __name__ == "__main__":
    main(sys.argv[1:])
