"""Draining, restarting, and what may be tried again."""

import re
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import kvferry
import numpy as np
import pytest
from helpers import PATIENCE, ROOT, eventually, move, noise, succeed, zeros
from kvferry import Code, SessionTable, Ticket

PROMPT = [5, 6, 7, 8]


def ending(op):
    result = op.wait(PATIENCE)
    return result.code, result.retryable


@pytest.fixture
def open_rank(closing):
    """Its sessions outlast any wait of a test."""

    def open_with(**options):
        options |= {"backend": "shm", "timeout": 3600, "peer_timeout": PATIENCE}
        return closing(kvferry.Transceiver(kvferry.KvCache(noise()), **options))

    return open_with


def test_a_drain_serves_what_was_offered_and_refuses_the_rest(prefill, decode):
    live = prefill.send("live", [1], 4)
    assert prefill.drain(0) is False and prefill.stats().draining == 1
    assert ending(prefill.send("new", [1], 4)) == (Code.DRAINING, True)
    assert ending(decode.receive("new", prefill.address, [1], 4)) == (Code.DRAINING, True)
    receive = decode.receive("live", prefill.address, [1], 4)
    assert prefill.drain() is True and live.done
    prefill.close()
    result = succeed(live, receive)
    assert not result.retryable and not result.encrypted


def test_a_close_ends_a_drain_on_another_thread(prefill):
    live = prefill.send("live", [1], 4)
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(prefill.drain)
        eventually(lambda: prefill.stats().draining)
        prefill.close()
        assert draining.result(PATIENCE) is False
    assert ending(live) == (Code.CANCELLED, True)
    with pytest.raises(kvferry.Error, match="closed"):
        prefill.drain(0)


def test_a_peer_tells_a_shutdown_from_an_abort(prefill, decode):
    aborted, shut_down = (decode.receive(id, prefill.address, [1], 4) for id in "ab")
    eventually(lambda: prefill.stats().orphaned_requests == 2)
    prefill.cancel("a")
    assert ending(aborted) == (Code.CANCELLED, False)
    prefill.close()
    assert ending(shut_down) == (Code.CANCELLED, True)


def test_an_agent_drains(closing):
    sender, receiver = (closing(kvferry.Agent(backend="shm")) for _ in range(2))
    source, destination = (one.register(np.ones(8, np.uint8)) for one in (sender, receiver))
    grant = receiver.grant(destination)
    arrival = grant.expect()
    assert receiver.drain(PATIENCE)
    write = sender.add_peer(receiver.info).write(grant.token, source, destination)
    assert ending(write) == ending(arrival) == (Code.DRAINING, True)


def test_a_closed_agent_keeps_its_last_info():
    with kvferry.Agent(backend="shm") as agent:
        info = agent.info
    assert agent.info == info


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("action", ["receive", "decline"])
def test_a_ticket_that_outlived_its_prefill_fails_without_a_wait(open_rank, warm, action):
    old, decode = open_rank(), open_rank()
    if warm:
        move(old, decode)
    lost = Ticket.issue([old.address], PROMPT)
    old.close()
    new = open_rank(listen=old.address)
    table = SessionTable(decode)
    table.receive("r", lost, [1]) if action == "receive" else table.decline("r", lost)
    (done,) = table.poll(PATIENCE)
    assert (done.result.code, done.result.retryable) == (Code.PEER_LOST, True)

    fresh = Ticket.issue([old.address], PROMPT)
    table.receive("r", fresh, [1])
    eventually(lambda: new.stats().orphaned_requests == 1)
    succeed(new.send(fresh.id, [1], fresh.tokens))


def test_incarnations_follow_their_peers_in_any_order(rank, decode):
    shape = (2, 12, 4, 2, 8)
    ranks = [rank(zeros(shape), tp_rank=n, tp_size=2) for n in range(2)]
    for id, order in (("forward", ranks), ("backward", ranks[::-1])):
        peers, lives = [one.address for one in order], [one.incarnation for one in order]
        receive = decode.receive(id, peers, [1], 4, incarnations=lives)
        succeed(*(one.send(id, [1], 4) for one in ranks), receive)


@pytest.mark.parametrize("incarnations", [[1, 2], [-1], [2**64], ["7"], [1.0]])
def test_bad_incarnations_are_refused(prefill, decode, incarnations):
    with pytest.raises(kvferry.Error, match="incarnation") as refusal:
        decode.receive("r", prefill.address, [1], 4, incarnations=incarnations)
    assert not refusal.value.retryable


def test_errors_are_retryable_as_the_docs_say(decode):
    rows = dict(
        re.findall(r"^\| `([A-Z_]+)` \| (\w+)", (ROOT / "docs/errors.md").read_text(), re.M)
    )
    for code in (code for code in Code if code > Code.OK):
        assert kvferry.Error("", code).retryable == (rows[code.name] == "Yes"), code
    table = SessionTable(decode)
    table.fail("r", "receive", "no room", Code.RESOURCE_EXHAUSTED)
    assert table.poll()[0].result.retryable


def test_a_draining_rank_is_live_but_not_ready(open_rank):
    def status(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
                return response.status
        except urllib.error.HTTPError as refusal:
            with refusal:
                return refusal.code

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    node = open_rank(metrics_listen=f"127.0.0.1:{port}")
    assert (status("/readyz"), status("/livez")) == (200, 200)
    assert node.drain(0)
    assert (status("/readyz"), status("/livez")) == (503, 200)
    assert "\nkvferry_draining 1\n" in node.metrics()
