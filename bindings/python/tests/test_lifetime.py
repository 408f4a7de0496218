"""However an object ends, the outcome is a result or a clear error."""

import copy
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import kvferry
import pytest
from helpers import BACKENDS, PATIENCE, move, noise, run_script, succeed, zeros
from kvferry import Code


def test_dropping_a_live_session_cancels_it_on_both_sides(prefill, decode):
    receive = decode.receive("r", prefill.address, [0], 4)
    prefill.send("r", [0], 4, sliced=True)
    result = receive.wait()
    assert result.code == Code.CANCELLED and "dropped" in result.message
    move(prefill, decode, id="next")


def test_a_session_keeps_its_transceiver_and_cache_alive(decode):
    layers = noise()
    alive = weakref.ref(layers[0])
    prefill = kvferry.Transceiver(kvferry.KvCache(layers), backend="shm")
    send, address = prefill.send("r", [0], 4), prefill.address
    del prefill, layers
    gc.collect()
    succeed(send, decode.receive("r", address, [0], 4))
    del send
    assert alive() is None


def test_a_transceiver_in_a_cycle_is_collected():
    layers = zeros()
    alive = weakref.ref(layers[0])
    node = kvferry.Transceiver(kvferry.KvCache(layers), backend="shm")
    node.sessions = [node.send("r", [0], 4)]
    del node, layers
    gc.collect()
    assert alive() is None


def test_closing_twice_is_harmless(prefill):
    agent = kvferry.Agent(backend="shm")
    region = agent.register(bytearray(8))
    made = [prefill.send("r", [0], 4), prefill, kvferry.Queue()]
    for closeable in [*made, agent.grant(region), agent.add_peer(agent.info), region, agent]:
        assert not closeable.closed
        closeable.close()
        closeable.close()
        assert closeable.closed


def test_a_transceiver_dropped_by_an_exit_handler_stops_before_its_memory_goes():
    printed = run_script("""
        import atexit, pathlib, weakref
        import kvferry
        from helpers import zeros

        @atexit.register
        def stop():
            watch = weakref.ref(engine["layers"][0], lambda _: print("freed", loops()))
            print("open", loops())
            engine.clear()

        def loops():
            names = [task / "comm" for task in pathlib.Path("/proc/self/task").iterdir()]
            return sum(name.read_text() == "kvferry-loop\\n" for name in names)

        engine = {"layers": zeros()}
        engine["node"] = kvferry.Transceiver(kvferry.KvCache(engine["layers"]), backend="shm")
        engine["node"].stats()
    """)
    assert printed.splitlines() == ["open 1", "freed 0"]


def test_use_after_close_is_a_clear_error(prefill):
    agent, queue = kvferry.Agent(backend="shm"), kvferry.Queue()
    session, peer = prefill.send("r", [0], 4, sliced=True), agent.add_peer(agent.info)
    for closeable in (session, prefill, agent, queue):
        closeable.close()
    uses = {
        "transceiver": [
            lambda: prefill.send("s", [0], 4),
            lambda: prefill.receive("s", prefill.address, [0], 4),
            lambda: prefill.cancel("s"),
            prefill.stats,
        ],
        "session": [session.send_slice, lambda: session.wait_layer(0)],
        "agent": [agent.stats, lambda: agent.register(bytearray(8))],
        "peer": [lambda: peer.write(bytes(16), [])],
        "queue": [queue.poll, queue.fileno],
    }
    for kind, calls in uses.items():
        for call in calls:
            with pytest.raises(kvferry.Error, match=f"{kind} is closed") as raised:
                call()
            assert raised.value.code == Code.INVALID_HANDLE


def test_a_session_keeps_its_result_after_any_close(prefill):
    with prefill.send("closed", [0], 4) as closed:
        orphaned = prefill.send("orphaned", [0], 4)
    prefill.close()
    for session in (closed, orphaned):
        session.cancel()
        session.extend(1)
        assert session.poll().code == Code.CANCELLED


def test_threads_may_wait_and_close_at_once(prefill):
    def act(action, session, start):
        start.wait(PATIENCE)
        action(session)
        return session.wait().code

    actions = [kvferry.Op.wait, kvferry.Op.close, kvferry.Op.close, kvferry.Op.cancel]
    with ThreadPoolExecutor(len(actions)) as pool:
        for number in range(100):
            session, start = prefill.send(str(number), [0], 4), threading.Barrier(len(actions))
            futures = [pool.submit(act, action, session, start) for action in actions]
            assert {future.result(PATIENCE) for future in futures} == {Code.CANCELLED}


def test_closing_a_transceiver_wakes_its_waiters(prefill):
    session = prefill.send("r", [0], 4)
    threading.Timer(0.05, prefill.close).start()
    assert session.wait().code == Code.CANCELLED


def test_handles_cannot_be_copied_but_results_and_errors_can(prefill):
    for duplicate in (copy.copy, pickle.dumps):
        with pytest.raises(kvferry.Error, match="cannot be copied"):
            duplicate(prefill)
    result = prefill.send("r", [0], 4, timeout=0.001).wait()
    assert pickle.loads(pickle.dumps(result)) == result
    error = pickle.loads(pickle.dumps(kvferry.Error("lost", Code.PEER_LOST)))
    assert str(error) == "PEER_LOST: lost"


@pytest.mark.parametrize("backend", BACKENDS)
def test_exit_with_work_in_flight_is_clean(backend):
    printed = run_script(
        """
        import atexit, logging, sys, threading
        atexit.register(lambda: print(receives[0].poll().code, pending.poll().code))
        import kvferry
        from helpers import eventually, zeros

        logging.basicConfig(level=logging.DEBUG)
        prefill, decode = (
            kvferry.Transceiver(
                kvferry.KvCache(zeros((2, 64, 16, 8, 512), 2)), backend=sys.argv[1], peer_timeout=60
            )
            for _ in range(2)
        )
        sends = [prefill.send(id, range(64), 1024, bytes_per_second=1e6) for id in "abc"]
        receives = [decode.receive(id, prefill.address, range(64), 1024) for id in "abc"]
        threading.Thread(target=receives[1].wait, daemon=True).start()
        pending = prefill.send("unwanted", [0], 1)
        eventually(lambda: decode.stats().live_writes > 0)
        """,
        backend,
    )
    assert printed.split() == ["CANCELLED", "CANCELLED"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_forked_child_gets_errors_and_leaves_the_parent_unharmed(backend):
    printed = run_script(
        """
        import gc, os, sys
        import kvferry
        from helpers import move, noise, succeed, zeros

        prefill, decode = (
            kvferry.Transceiver(kvferry.KvCache(layers), backend=sys.argv[1], peer_timeout=60)
            for layers in (noise(), zeros())
        )
        move(prefill, decode, id="before")
        send = prefill.send("r", [0], 4)
        queue = kvferry.Queue([send])
        if os.fork() == 0:
            uses = send.wait, send.cancel, queue.poll, lambda: prefill.send("s", [0], 4)
            for use in uses:
                try:
                    use()
                except kvferry.Error as error:
                    print(error)
            send.close(), queue.close(), prefill.close()
            del decode
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        succeed(send, decode.receive("r", prefill.address, [0], 4))
        """,
        backend,
    )
    assert printed.count("was opened before fork()") == 4


def test_a_forked_child_may_open_its_own_transceivers():
    run_script("""
        import os, sys
        import kvferry
        from helpers import move, noise

        def pair():
            return [kvferry.Transceiver(kvferry.KvCache(noise()), backend="shm") for _ in "ab"]

        inherited = pair()
        move(*inherited)
        if os.fork() == 0:
            move(*pair())
            sys.exit()
        assert os.wait()[1] == 0
    """)
