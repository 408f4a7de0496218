"""The agent under the engine's sessions: their fences, and the end of every wait."""

import concurrent.futures
import os
import signal
import subprocess
import sys
from typing import Any

import kvferry
import numpy as np
import pytest
import ranks
from ranks import at, eventually, noise, zeros


@pytest.fixture(params=[False, True], ids=["plain", "ownership tracking"])
def owned(request):
    return request.param


@pytest.fixture
def pair(rank, owned):
    def start(size=4096, pools=1):
        prefill = rank("prefill", *(noise(size) for _ in range(pools)), owned=owned)
        decode = rank("decode", *(zeros(size) for _ in range(pools)), owned=owned)
        prefill.meet(decode)
        return prefill, decode

    return start


@pytest.fixture
def worker():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def frozen_decode():
    """A decode rank in a stopped process: its pool's address, and its descriptor."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, ranks.__file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        address, description = process.stdout.readline().split(maxsplit=1)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield int(address), description
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("backend", [backend.name for backend in kvferry.backends(load=False)])
def test_scattered_blocks_of_many_pools_land_where_they_were_sent(pair, monkeypatch, backend):
    monkeypatch.setenv("KVFERRY_BACKEND", backend)
    pools, blocks, size = 200, 100, 64
    prefill, decode = pair(blocks * size, pools)
    order = np.random.default_rng(1).permutation(pools * blocks)

    def addresses(rank):
        return np.add.outer([at(pool) for pool in rank.pools], np.arange(blocks) * size).ravel()

    sessions = prefill.sending(0), decode.receiving(0)
    report = prefill.deliver(0, "decode", addresses(prefill), addresses(decode)[order], size)
    assert report == ("SUCCESS", None) and all(session.close() for session in sessions)
    landed = np.concatenate(decode.pools).reshape(-1, size)
    assert np.array_equal(landed[order], np.concatenate(prefill.pools).reshape(-1, size))


def test_the_python_that_runs_does_not_grow_with_the_spans(pair):
    prefill, decode = pair(1 << 16)
    sessions = prefill.sending(1), decode.receiving(1)

    def lines_run(spans):
        lines, offsets = [], np.arange(spans) * 2

        def trace(*_):
            lines.append(None)
            return trace

        sources, destinations = at(*prefill.pools) + offsets, at(*decode.pools) + offsets
        sys.settrace(trace)
        report = prefill.deliver(1, "decode", sources, destinations, 1)
        sys.settrace(None)
        assert report[0] == "SUCCESS"
        return len(lines)

    assert lines_run(30_000) < lines_run(3) + 3_000
    assert all(session.close() for session in sessions)


def test_one_request_reaches_helix_ranks_of_which_one_holds_no_block(rank: Any) -> None:
    prefill, size = rank("prefill", noise(2 * 64)), 64
    sessions = [prefill.sending(1)]
    for cp_rank in range(3):
        decode = rank(f"decode {cp_rank}", zeros(size))
        prefill.meet(decode)
        sessions.append(decode.receiving(1))
        own = prefill.pools[0].reshape(-1, size)[cp_rank::3]
        lists = [at(block) for block in own], [at(*decode.pools)] * len(own), [size] * len(own)
        assert prefill.deliver(1, decode.name, *lists)[0] == "SUCCESS"
        assert np.array_equal(decode.pools[0], own.sum(axis=0))


def test_an_empty_buffer_may_have_any_address(pair):
    prefill, decode = pair()
    _sessions = prefill.sending(1), decode.receiving(1)
    sources, destinations = [0, at(*prefill.pools)], [0, at(*decode.pools)]
    assert prefill.deliver(1, "decode", sources, destinations, [0, 8])[0] == "SUCCESS"
    assert np.count_nonzero(*decode.pools) == 8


@pytest.mark.parametrize("ending", ["cancel", "cancel_local", "close", "__del__"])
def test_a_write_that_starts_after_the_receivers_end_spares_the_reused_blocks(pair, ending):
    prefill, decode = pair()
    sessions = [prefill.sending(1), decode.receiving(1), prefill.sending(2), decode.receiving(2)]
    getattr(sessions[1], ending)()
    report, cause = prefill.deliver_pool(1, decode)
    assert report == "FAILED" and "was fenced" in cause
    assert not decode.pools[0].any()
    assert prefill.deliver_pool(2, decode)[0] == "SUCCESS" and decode.pools[0].all()


def test_blocks_that_are_reused_right_after_a_cancel_in_mid_write_stay_as_they_are(pair, worker):
    prefill, decode = pair(32 << 20)
    (blocks,) = decode.pools
    interrupted = 0
    for request_id in range(200):
        sessions = prefill.sending(request_id), decode.receiving(request_id)
        delivery = worker.submit(prefill.deliver_pool, request_id, decode)
        eventually(lambda: blocks[0] != 0)
        sessions[1].cancel()
        blocks[:] = 0
        interrupted += delivery.result()[0] == "FAILED"
        assert not blocks.any()
        if interrupted and request_id >= 7:
            break
    assert interrupted, "no write was still under way at its cancel"
    eventually(lambda: decode.agent.stats().staging_in_use_bytes == 0)


def test_a_cancel_waits_for_the_sender_only_if_the_engine_must_hear_from_it(pair, owned):
    session = pair()[1].receiving(1)
    assert session.has_transferring_tasks()
    session.cancel()
    assert session.has_transferring_tasks() == owned


def test_a_late_close_spares_a_later_session_of_the_same_id(pair):
    prefill, decode = pair()
    old = decode.receiving(1, cancelled_already=True)
    old.close()
    _sessions = prefill.sending(1), decode.receiving(1)
    old.close()
    assert prefill.deliver_pool(1, decode)[0] == "SUCCESS"


def test_a_session_may_outlive_its_agent(pair):
    prefill, decode = pair()
    sessions = prefill.sending(1), decode.receiving(1)
    prefill.agent.shutdown()
    decode.agent.shutdown()
    assert prefill.deliver_pool(1, decode)[0] == "FAILED"
    assert all(session.close() for session in sessions)


def test_nothing_leaves_once_the_senders_session_has_ended(pair):
    prefill, decode = pair()
    sessions = prefill.sending(1), decode.receiving(1)
    sessions[0].close()
    assert prefill.deliver_pool(1, decode) == (
        "FAILED",
        "CANCELLED: the request's session has ended",
    )
    assert not decode.pools[0].any()


def test_the_senders_cancel_ends_a_wait_for_a_frozen_peer(
    rank, owned, worker, frozen_decode, monkeypatch
):
    monkeypatch.setenv("KVFERRY_PEER_TIMEOUT", "600s")
    address, description = frozen_decode
    prefill = rank("prefill", noise(1 << 20), owned=owned)
    prefill.agent.load_remote_agent("decode", description)
    session = prefill.sending(1)
    delivery = worker.submit(prefill.deliver, 1, "decode", [at(*prefill.pools)], [address], 1 << 20)
    eventually(lambda: prefill.agent.stats().live_writes == 1)
    session.cancel()
    report, cause = delivery.result(60)
    assert report == "FAILED" and "the request was cancelled" in cause


def test_the_deadline_ends_every_wait_for_a_frozen_peer(rank, owned, frozen_decode, monkeypatch):
    monkeypatch.setenv("KVFERRY_PEER_TIMEOUT", "600s")
    monkeypatch.setenv("KVFERRY_TIMEOUT", "0.2s")
    address, description = frozen_decode
    prefill = rank("prefill", noise(), owned=owned)
    prefill.agent.load_remote_agent("decode", description)
    _session = prefill.sending(1)
    for known_or_not in (address, 4096):
        report, cause = prefill.deliver(1, "decode", [at(*prefill.pools)], [known_or_not], 4096)
        assert report == "FAILED" and "DEADLINE_EXCEEDED" in cause
        assert not owned or prefill.task.state == "done"
    with pytest.raises(kvferry.Error, match="DEADLINE_EXCEEDED: no message reached 'decode'"):
        prefill.agent.notify_sync_message("decode", "hello")
