"""Times writes of normally distributed bfloat16 values from Python, as `kvferry bench` does from C.

Usage: BACKEND SPAN_BYTES SPANS WRITES [COMPRESS...]

Each choice of `compress` has a sender of its own. They take turns, and a line is printed for each.
"""

import json
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

import kvferry
import numpy as np
import numpy.typing as npt

_POOL_BYTES = 64 << 20


def _receive(backend: str, parent: Connection) -> None:
    with kvferry.Agent(backend=backend) as agent:
        region = agent.register(np.ones(_POOL_BYTES, np.uint8))
        grant = agent.grant(region)
        parent.send((agent.info, grant.token, region.id))
        parent.recv()


class _Sender:
    def __init__(
        self, backend: str, compress: str, pool: npt.NDArray[np.uint16], info: bytes
    ) -> None:
        self.agent = kvferry.Agent(backend=backend, compress=compress)
        self.region, self.peer = self.agent.register(pool), self.agent.add_peer(info)
        self.seconds: list[float] = []

    def figures(self) -> dict[str, float]:
        stats = self.agent.stats()
        return {
            "p50_ms": 1000 * statistics.median(self.seconds),
            "gb_per_s": stats.bytes_sent / sum(self.seconds) / 1e9,
            "ratio": stats.bytes_sent / stats.wire_bytes_sent,
        }


def main(backend: str, span: int, spans: int, writes: int, choices: list[str]) -> None:
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=_receive, args=(backend, theirs), daemon=True).start()
    theirs.close()
    random = np.random.default_rng(1)
    values = random.standard_normal(1 << 20, np.float32).view(np.uint16)[1::2]
    pool = np.resize(values, _POOL_BYTES // 2)
    info, token, their_region = ours.recv()
    senders = [_Sender(backend, compress, pool, info) for compress in choices]
    for turn in range(writes):
        for sender in senders[:: -1 if turn % 2 else 1]:
            here, there = (
                random.choice(_POOL_BYTES // span, spans, False) * span for _ in range(2)
            )
            lists = sender.region.spans(here, span), kvferry.spans(their_region, there, span)
            began = time.perf_counter()
            result = sender.peer.write(token, *lists).wait()
            sender.seconds.append(time.perf_counter() - began)
            if not result.ok:
                raise SystemExit(result.message)
    ours.send(None)
    for sender in senders:
        print(json.dumps(sender.figures()))


if __name__ == "__main__":
    main(
        sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:] or ["auto"]
    )
