import datetime
import logging

import kvferry
import numpy as np
import pytest
from helpers import BACKENDS, BLOCKS, PATIENCE, eventually, move, noise, succeed, zeros
from kvferry import Code, _arguments


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_wanted_tokens_land_and_nothing_else_does(rank, backend):
    source, landed, expected = noise(), zeros(), zeros()
    prefill, decode = rank(source, backend=backend), rank(landed, backend=backend)
    result = succeed(
        prefill.send("req-17", blocks=[4, 9, 2], tokens=10, timeout=PATIENCE, aux=b"\0first"),
        decode.receive("req-17", peers=[prefill.address], blocks=[7, 1, 3], tokens=10),
    )
    for wanted, given in zip(expected, source, strict=True):
        wanted[:, [7, 1]] = given[:, [4, 9]]
        wanted[:, 3, :2] = given[:, 2, :2]
    assert np.array_equal(landed, expected)
    assert (result.code, result.message, result.aux) == (Code.OK, "", b"\0first")
    assert result.bytes == 2 * np.count_nonzero(expected)
    assert result.transport.startswith(backend)
    assert result.seconds.total > 0
    eventually(lambda: decode.stats().bytes_received >= result.bytes)
    eventually(lambda: prefill.stats().bytes_sent >= result.bytes)


@pytest.mark.parametrize(
    "blocks",
    [
        range(3, 5),
        np.array([3, 4], np.int32),
        np.array([3, 0, 4], np.uint64)[::2],
        ([3, 4],),
        [np.int64(3), np.int64(4)],
        {"kv": [3, 4]},
        kvferry.Blocks([3, 4]),
    ],
)
def test_blocks_may_be_any_list_of_integers(rank, blocks):
    source, landed = noise(), zeros()
    move(rank(source), rank(landed), blocks, [0, 1], tokens=8)
    assert np.array_equal(landed[2][:, :2], source[2][:, 3:5])


def test_a_prefix_that_decode_has_does_not_move(rank):
    source, landed = noise(), zeros()
    prefill, decode = rank(source), rank(landed)
    succeed(
        prefill.send("r", [0, 1, 2], 12),
        decode.receive("r", prefill.address, [-1, 5, 6], 12, first_token=6),
    )
    assert not landed[0][:, 5, :2].any()
    assert np.array_equal(landed[0][:, 5, 2:], source[0][:, 1, 2:])
    assert np.array_equal(landed[0][:, 6], source[0][:, 2])


def test_slices_land_layer_by_layer_and_aux_comes_last(rank):
    source, landed = noise(), zeros()
    prefill, decode = rank(source), rank(landed)
    send = prefill.send("r", [0, 1], 8, sliced=True)
    receive = decode.receive("r", prefill.address, [0, 1], 8)

    send.send_slice(layers=0)
    assert receive.wait_layer(0)
    assert np.array_equal(landed[0][:, :2], source[0][:, :2])
    send.send_slice(range(1, 3), tokens=(0, 5))
    assert not receive.wait_layer(1, timeout=0.01)
    send.send_slice(slice(1, None), tokens=slice(5, None))
    assert receive.wait_layer(2)
    assert not receive.done
    send.finish(aux=bytearray(b"token"))

    assert succeed(send, receive).aux == b"token"
    assert np.array_equal(landed[2][:, :2], source[2][:, :2])


def test_aux_of_the_largest_size_may_be_any_buffer(prefill, decode):
    aux = noise(2 << 20, 1, np.uint8)[0][::2]
    send = prefill.send("r", [0], 4, aux=memoryview(aux))
    assert succeed(send, decode.receive("r", prefill.address, [0], 4)).aux == aux.tobytes()


def test_a_missing_slice_fails_both_sides_and_ends_the_wait_for_its_layer(prefill, decode):
    send = prefill.send("r", [0], 4, sliced=True)
    receive = decode.receive("r", prefill.address, [0], 4)
    send.send_slice(layers=range(2), last=True)
    assert not receive.wait_layer(2)
    assert send.wait().code == receive.wait().code == Code.INCOMPLETE


def test_a_cancel_reaches_the_peer_with_its_reason(prefill, decode):
    send = prefill.send("r", [0], 4, sliced=True)
    receive = decode.receive("r", prefill.address, [0], 4)
    send.cancel("the user left ☃")
    assert send.wait().code == receive.wait().code == Code.CANCELLED
    assert "the user left ☃" in receive.wait().message


def test_a_cancel_by_id_may_come_first(prefill):
    prefill.cancel("r", "too late")
    assert prefill.send("r", [0], 4).wait().code == Code.CANCELLED


def test_a_failed_transfer_is_a_result(prefill):
    result = prefill.send("r", [0], 4, timeout=0.01).wait()
    assert not result.ok and result.code == Code.DEADLINE_EXCEEDED and result.message


def test_an_extended_session_outlives_one_that_started_later(prefill):
    extended = prefill.send("extended", [0], 4, timeout=2)
    extended.extend(PATIENCE)
    assert prefill.send("plain", [0], 4, timeout=2).wait().code == Code.DEADLINE_EXCEEDED
    assert not extended.done


@pytest.mark.parametrize("extends_first", [False, True])
@pytest.mark.parametrize("side", ["send", "receive"])
def test_extending_one_side_extends_the_other(prefill, decode, side, extends_first):
    assert decode.probe(prefill.address).wait().ok
    starts = {
        "send": lambda: prefill.send("r", [0], 4, sliced=True, timeout=1.5),
        "receive": lambda: decode.receive("r", prefill.address, [0], 4, timeout=1.5),
    }
    sessions = {side: starts.pop(side)()}
    if extends_first:
        sessions[side].extend(PATIENCE)
    sessions |= {name: start() for name, start in starts.items()}
    if not extends_first:
        sessions[side].extend(PATIENCE)
    assert sessions["send"].wait(2) is None
    sessions["send"].send_slice(last=True)
    succeed(*sessions.values())


def test_an_offer_may_be_cancelled_before_either_side_begins(prefill, decode):
    decode.cancel_remote_send("r", prefill.address, "the user left")
    assert "the user left" in prefill.send("r", [0], 4).wait().message
    assert decode.receive("r", prefill.address, [0], 4).wait().code == Code.CANCELLED


def test_state_goes_with_the_last_token_and_a_gap_in_it_says_so(rank):
    source, landed = noise((4, 8), layers=1), zeros((4, 8), layers=1)
    prefill, decode = rank(source, "block dim"), rank(landed, "block dim")
    early = prefill.send("early", None, 8, sliced=True)
    early.send_slice(tokens=range(7), blocks=[], last=True)
    message = decode.receive("early", prefill.address, [2], 8).wait().message
    assert "the state of layer 0" in message and "last token" in message

    whole = prefill.send("whole", None, 8, sliced=True)
    whole.send_slice(tokens=range(7), blocks=[0])
    whole.send_slice(tokens=7, blocks=[3], last=True)
    succeed(whole, decode.receive("whole", prefill.address, [2], 8))
    assert np.array_equal(landed[0][2], source[0][3])


def test_a_rate_cap_holds_a_low_priority_send_back(rank):
    shape = (2, 16, 16, 8, 512)
    prefill, decode = rank(zeros(shape, layers=1)), rank(zeros(shape, layers=1))
    send = prefill.send("r", range(16), 256, priority="low", bytes_per_second=1e7)
    result = succeed(send, decode.receive("r", prefill.address, range(16), 256))
    assert send.wait().seconds.total > 0.5 * result.bytes / 1e7


def test_votes_reduce_to_one_outcome(prefill):
    session = prefill.send("r", [0], 4)
    assert kvferry.consensus([Code.OK, session.vote]) == Code.PENDING
    session.close()
    assert kvferry.consensus([Code.PEER_LOST, session.vote]) == Code.CANCELLED
    assert kvferry.consensus(np.zeros(4, np.int64)) == Code.OK
    with pytest.raises(kvferry.Error, match="result codes"):
        kvferry.consensus([2**32])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"id": 17}, "id must be a str"),
        ({"id": "a\0b"}, "NUL"),
        ({"id": "\ud800"}, "Unicode"),
        ({"id": "x" * 257}, "256"),
        ({"blocks": [0.5]}, "blocks must be integers"),
        ({"blocks": np.array([1.0])}, "blocks must be integers"),
        ({"blocks": [True]}, "blocks must be integers"),
        ({"blocks": [2**70]}, "blocks must be integers"),
        ({"blocks": None}, "blocks must be integers"),
        ({"blocks": 3}, "flat list"),
        ({"blocks": [[0], [1]]}, "one list for each"),
        ({"blocks": {"window": [0]}}, "window"),
        ({"blocks": [BLOCKS]}, "OUT_OF_RANGE"),
        ({"tokens": -1}, "tokens must be from 0"),
        ({"tokens": 2**64 + 4}, "tokens must be from 0"),
        ({"tokens": 4.0}, "tokens must be an integer"),
        ({"timeout": 0}, "above 0"),
        ({"timeout": float("nan")}, "seconds"),
        ({"timeout": "30s"}, "seconds"),
        ({"aux": "text"}, "aux must be bytes"),
        ({"priority": "high"}, "priority"),
        ({"bytes_per_second": 0}, "bytes_per_second"),
        ({"ready": 5}, "ready must be"),
    ],
)
def test_misuse_raises_an_error_that_names_the_cause(prefill, change, complaint):
    with pytest.raises(kvferry.Error, match=complaint):
        prefill.send(**{"id": "r", "blocks": [0], "tokens": 4} | change)
    assert prefill.stats().live_sessions == 0


@pytest.mark.parametrize("layers", [-1, range(0, 3, 2), "0", (1, 2, 3), 2**32])
def test_a_bad_slice_is_refused(prefill, layers):
    with pytest.raises(kvferry.Error, match="layers must be"):
        prefill.send("r", [0], 4, sliced=True).send_slice(layers)


def test_options_may_be_bools_numbers_durations_and_lists():
    given = {
        "checksum": True,
        "insecure": False,
        "staging_size": np.int64(8 << 20),
        "chunk_size": "64 KiB",
        "timeout": 0.025,
        "quarantine_ttl": datetime.timedelta(minutes=2),
        "backend": ["shm", "ucx"],
        "secret": None,
    }
    assert [value.decode() for _, value in _arguments.options(given)] == [
        *("true", "false", "8388608", "64 KiB", "0.025", "120s", "shm,ucx")
    ]
    with kvferry.Transceiver(kvferry.KvCache(zeros()), **given) as node:
        assert node.stats().staging_capacity_bytes == 8 << 20
        assert node.send("r", [0], 4).wait(PATIENCE / 2).code == Code.DEADLINE_EXCEEDED


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"bakend": "shm"}, "backend"), ({"timeout": {}}, "option timeout must be")],
)
def test_a_bad_option_is_refused(options, complaint):
    with pytest.raises(kvferry.Error, match=complaint):
        kvferry.Transceiver(kvferry.KvCache(zeros()), **options)


def test_the_log_reaches_logging_with_its_text_unformatted(prefill, caplog):
    kvferry.set_log_level(logging.DEBUG)
    try:
        prefill.send("100%s", [0], 4, timeout=0.01).wait()
        eventually(lambda: any("100%s" in message for message in caplog.messages))
        assert {record.name for record in caplog.records} == {"kvferry"}
    finally:
        kvferry.set_log_level(logging.NOTSET)
