"""A release without context parallelism would take a shard for the whole request."""

import contextlib
import json
import subprocess
import sys

import pytest
from releases import OURS, THEIRS

RANK = """
import json, sys, kvferry, numpy as np
sends = sys.argv[1] == "send"
memory = np.full((4, 4, 8), sends, np.uint8)
cache = kvferry.KvCache([memory], "block token dim", **json.loads(sys.argv[2]))
node = kvferry.Transceiver(cache, backend="shm", timeout=60, peer_timeout=60)
print(node.address, flush=True)
peers = input().split()
session = node.send("r", range(4), 8) if sends else node.receive("r", peers, range(4), 8)
result = session.wait()
print(json.dumps([result.code.name, result.message, int(memory.sum())]), flush=True)
input()
"""


def knows_context_parallelism(variables: dict[str, str]) -> bool:
    check = (
        "import inspect, kvferry; exit('cp_size' in inspect.signature(kvferry.KvCache).parameters)"
    )
    return subprocess.run([sys.executable, "-s", "-c", check], env=variables).returncode == 1


@pytest.mark.parametrize("interleave", [1, "contiguous"])
@pytest.mark.parametrize(("ours", "listed"), [("receive", 1), ("send", 2), ("send", 1)])
def test_both_sides_refuse_and_nothing_lands(ours: str, listed: int, interleave: int | str) -> None:
    """A released receiver that lists only one shard finds nothing amiss by itself."""
    if knows_context_parallelism(THEIRS):
        pytest.skip("the other commit has context parallelism")
    with contextlib.ExitStack() as stack:

        def start(variables: dict[str, str], role: str, **place: object) -> subprocess.Popen[str]:
            command = [sys.executable, "-s", "-c", RANK, role, json.dumps(place)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            rank = subprocess.Popen(command, env=variables, text=True, bufsize=1, **pipes)
            stack.enter_context(rank)
            stack.callback(rank.kill)
            return rank

        new = [start(OURS, ours, cp_rank=it, cp_size=2, cp_interleave=interleave) for it in (0, 1)]
        old = [start(THEIRS, "receive" if ours == "send" else "send")]
        senders, receivers = (new[:listed], old) if ours == "send" else (old, new)
        addresses = [rank.stdout.readline().strip() for rank in senders + receivers]
        for rank in senders + receivers:
            rank.stdin.write(" ".join(addresses[: len(senders)]) + "\n")
        for rank in senders + receivers:
            code, message, total = json.loads(rank.stdout.readline())
            assert code == "UNSUPPORTED" and "has no context parallelism" in message
            assert rank in senders or total == 0
