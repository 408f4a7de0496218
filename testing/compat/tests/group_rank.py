"""One rank of a tensor-parallel group. It may use only what the first release offered.

Usage: group_rank.py send|receive TP_RANK TP_SIZE BACKEND [SENDERS' ADDRESSES]. A sender
prints its address.
"""

import sys

import kvferry
import numpy as np

role, tp_rank, tp_size, backend, *peers = sys.argv[1:]
tp_rank, tp_size = int(tp_rank), int(tp_size)
HEADS, TOKENS, BLOCKS = 4, 6 * 16, [6, 1, 4, 0, 3, 7]
# Layer, K and V, block, token, head, dim.
MODEL = np.random.default_rng(1).integers(1, 1 << 16, (3, 2, 8, 16, HEADS, 64), dtype=np.uint16)
share = np.split(MODEL, tp_size, axis=4)[tp_rank].copy()
memory = share if role == "send" else np.zeros_like(share)
cache = kvferry.KvCache(
    memory, "layer kv block token head dim", tp_rank=tp_rank, tp_size=tp_size, total_heads=HEADS
)


def succeed(session):
    result = session.wait()
    assert result.ok, result.message
    assert result.transport.startswith(backend)


with kvferry.Transceiver(cache, backend=backend, timeout=60, peer_timeout=60) as node:
    if role == "send":
        print(node.address, flush=True)
        succeed(node.send("whole", BLOCKS, TOKENS))
        sliced = node.send("sliced", BLOCKS, TOKENS, sliced=True)
        for layer in range(len(MODEL)):
            sliced.send_slice(layers=layer)
        sliced.finish()
        succeed(sliced)
    else:
        expected = np.zeros_like(share)
        expected[:, :, sorted(BLOCKS)] = share[:, :, BLOCKS]
        for request in ("whole", "sliced"):
            memory[:] = 0
            succeed(node.receive(request, peers, sorted(BLOCKS), TOKENS))
            assert np.array_equal(memory, expected)
