"""Times writes of normally distributed bfloat16 values from Python, as `kvferry bench` does from C.

Usage: BACKEND SPAN_BYTES SPANS WRITES [COMPRESS]
"""

import json
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

import kvferry
import numpy as np

_POOL_BYTES = 64 << 20


def _receive(backend: str, parent: Connection) -> None:
    with kvferry.Agent(backend=backend) as agent:
        region = agent.register(np.ones(_POOL_BYTES, np.uint8))
        grant = agent.grant(region)
        parent.send((agent.info, grant.token, region.id))
        parent.recv()


def main(backend: str, span: int, spans: int, writes: int, compress: str = "auto") -> None:
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=_receive, args=(backend, theirs), daemon=True).start()
    theirs.close()
    random = np.random.default_rng(1)
    values = random.standard_normal(1 << 20, np.float32).view(np.uint16)[1::2]
    info, token, their_region = ours.recv()
    seconds = []
    with kvferry.Agent(backend=backend, compress=compress) as agent:
        region, peer = agent.register(np.resize(values, _POOL_BYTES // 2)), agent.add_peer(info)
        for _ in range(writes):
            here, there = (
                random.choice(_POOL_BYTES // span, spans, False) * span for _ in range(2)
            )
            source, destination = region.spans(here, span), kvferry.spans(their_region, there, span)
            began = time.perf_counter()
            result = peer.write(token, source, destination).wait()
            seconds.append(time.perf_counter() - began)
            if not result.ok:
                raise SystemExit(result.message)
        stats = agent.stats()
    ours.send(None)
    figures = {
        "p50_ms": 1000 * statistics.median(seconds),
        "gb_per_s": stats.bytes_sent / sum(seconds) / 1e9,
        "ratio": stats.bytes_sent / stats.wire_bytes_sent,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), *sys.argv[5:])
