"""One side of test_interop.py. Only the receiver of float32 uses what the first release lacked.

Usage: converting_rank.py send|receive OPTIONS
"""

import json
import sys

import kvferry
import numpy as np

role, options = sys.argv[1], json.loads(sys.argv[2]) | {"timeout": 60, "peer_timeout": 60}
VALUES = np.random.default_rng(1).normal(size=(1, 1, 1_000_000)).astype(np.float32)


def swap(card):
    print(json.dumps(card), flush=True)
    return json.loads(input())


if role == "send":
    with kvferry.Transceiver(kvferry.KvCache(VALUES, "block dim"), **options) as node:
        swap(node.address)
        assert node.send("r", [0], 1).wait().ok
        swap("done")
else:
    landed = np.zeros(VALUES.shape, np.float16)
    cache = kvferry.KvCache(landed, "block dim", convert=True)
    with kvferry.Transceiver(cache, compress="on", **options) as node:
        result = node.receive("r", [swap(None)], [0], 1).wait()
        assert result.ok and result.wire_bytes == VALUES.nbytes, result
        assert np.array_equal(landed, VALUES.astype(np.float16))
        swap("done")
