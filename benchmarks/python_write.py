"""Times one 64 KiB write from Python, as `kvferry bench` does from C. Usage: BACKEND"""

import json
import multiprocessing
import statistics
import sys
import time
from multiprocessing.connection import Connection

import kvferry
import numpy as np

_BYTES, _POOL_BYTES, _WRITES = 64 << 10, 64 << 20, 1000


def _receive(backend: str, parent: Connection) -> None:
    with kvferry.Agent(backend=backend) as agent:
        region = agent.register(np.ones(_POOL_BYTES, np.uint8))
        grant = agent.grant(region)
        parent.send((agent.info, grant.token, region.id))
        parent.recv()


def main(backend: str) -> None:
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    context.Process(target=_receive, args=(backend, theirs), daemon=True).start()
    theirs.close()
    info, token, their_region = ours.recv()
    seconds = []
    with kvferry.Agent(backend=backend) as agent:
        region, peer = agent.register(np.ones(_POOL_BYTES, np.uint8)), agent.add_peer(info)
        for offsets in np.random.default_rng(1).integers(0, _POOL_BYTES // _BYTES, (_WRITES, 2, 1)):
            source = region.spans(offsets[0] * _BYTES, _BYTES)
            destination = kvferry.spans(their_region, offsets[1] * _BYTES, _BYTES)
            began = time.perf_counter()
            result = peer.write(token, source, destination).wait()
            seconds.append(time.perf_counter() - began)
            if not result.ok:
                raise SystemExit(result.message)
    ours.send(None)
    print(json.dumps({"p50_ms": 1000 * statistics.median(seconds)}))


if __name__ == "__main__":
    main(sys.argv[1])
