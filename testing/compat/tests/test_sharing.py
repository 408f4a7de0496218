"""Fan-out, reads and offers, where the other side is of another commit."""

import contextlib
import subprocess
import sys

import kvferry
import numpy as np
import pytest
from releases import THEIR_TREE, THEIRS

OPTIONS = {"backend": "shm", "peer_timeout": 60}
OPENING = f"""
import kvferry, numpy as np
memory = np.zeros((2, 4, 8), np.uint8)
node = kvferry.Transceiver(kvferry.KvCache([memory], "block token dim"), **{OPTIONS})
"""

pytestmark = pytest.mark.skipif(
    "kvf_read(" in (THEIR_TREE / "transfer/api/kvferry.h").read_text(),
    reason="the other commit has these features",
)


@contextlib.contextmanager
def theirs(script):
    command = [sys.executable, "-su", "-c", f"{OPENING}{script}\ninput()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=THEIRS, **pipes) as process:
        try:
            yield lambda: process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture
def node():
    cache = kvferry.KvCache([np.full((2, 4, 8), 7, np.uint8)], "block token dim")
    with kvferry.Transceiver(cache, **OPTIONS) as opened:
        yield opened


def test_released_ranks_receive_a_fan_out(node):
    script = f"print(node.receive('r', '{node.address}', [0], 4).wait().ok, memory.sum())"
    with theirs(script) as first, theirs(script) as second:
        result = node.send("r", [1], 4, receivers=2).wait()
        assert [one.bytes for one in result.deliveries if one.ok] == [32, 32]
        assert first() == second() == f"True {7 * 32}"


def test_a_pull_from_a_released_rank_is_refused_and_takes_no_send_of_that_id(node):
    with theirs("send = node.send('key', [0], 4); print(node.address)") as line:
        address = line()
        result = node.pull("key", address, [0], 4).wait()
        assert result.code == kvferry.Code.UNSUPPORTED and "no offers" in result.message
        assert node.receive("key", address, [0], 4).wait().ok


def test_a_read_from_a_released_agent_is_refused():
    script = (
        f"agent = kvferry.Agent(**{OPTIONS}); region = agent.register(memory)\n"
        "grant = agent.grant(region); print(agent.info.hex(), grant.token.hex(), region.id)"
    )
    with theirs(script) as line, kvferry.Agent(**OPTIONS) as agent:
        info, token, region = line().split()
        peer, local = agent.add_peer(bytes.fromhex(info)), agent.register(bytearray(8))
        result = peer.read(bytes.fromhex(token), kvferry.spans(int(region), [0], 8), local).wait()
    assert result.code == kvferry.Code.UNSUPPORTED and "cannot be read" in result.message


def test_a_released_rank_that_quits_before_it_asks_fails_no_other_group(node):
    def half(tp_rank):
        memory = [np.zeros((2, 4, 8), np.uint8)]
        cache = kvferry.KvCache(memory, "block token dim", tp_rank=tp_rank, tp_size=2)
        return kvferry.Transceiver(cache, **OPTIONS)

    script = (
        f"node.cancel('r'); node.receive('r', '{node.address}', [0], 4).wait()\n"
        f"node.receive('after', '{node.address}', [0], 4).wait()"
    )
    with half(0) as left, half(1) as right:
        send = node.send("r", [1], 4, receivers=2)
        assert right.receive("r", node.address, [0], 4).wait().ok
        with theirs(script):
            assert node.send("after", [0], 4).wait().ok
            assert left.receive("r", node.address, [0], 4).wait().ok
            outcomes = [(one.ranks, one.code) for one in send.wait().deliveries]
    assert outcomes == [(2, kvferry.Code.OK), (1, kvferry.Code.CANCELLED)]
