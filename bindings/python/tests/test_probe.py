"""Transceiver.probe."""

import socket

import kvferry
import pytest
from helpers import BACKENDS, PATIENCE, move, noise, succeed, zeros
from kvferry import Code


@pytest.fixture
def node(closing):
    def open_node(**options):
        options = {"backend": "shm", "peer_timeout": PATIENCE} | options
        return closing(kvferry.Transceiver(kvferry.KvCache(zeros(layers=1)), **options))

    return open_node


@pytest.fixture
def mute(closing):
    """An address that takes connections, and says nothing."""
    return f"127.0.0.1:{closing(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_names_the_transport_and_disturbs_no_session(rank, backend):
    prefill, decode = rank(noise(), backend=backend), rank(zeros(), backend=backend)
    waiting = decode.receive("waiting", prefill.address, [3], 4)
    probed = succeed(decode.probe(prefill.address), decode.probe(prefill.address))
    assert move(prefill, decode).transport == probed.transport
    succeed(decode.probe(prefill.address), prefill.send("waiting", [3], 4), waiting)
    assert prefill.stats().messages_refused == 0


@pytest.mark.parametrize(
    ("ours", "theirs", "code"),
    [
        ({"secret": "one"}, {"secret": "another"}, Code.UNAUTHENTICATED),
        ({"secret": "one"}, {}, Code.UNAUTHENTICATED),
        ({}, {"secret": "one"}, Code.UNAUTHENTICATED),
        ({"backend": "ucx"}, {"backend": "shm"}, Code.UNSUPPORTED),
    ],
)
def test_it_tells_faults_apart(node, ours, theirs, code):
    address = node(**theirs).address
    result = node(**ours).probe(address).wait()
    assert result.code == code and address in result.message


def test_a_peer_that_has_gone_since_the_last_probe_is_unreachable(node):
    here, there = node(), node()
    succeed(here.probe(there.address))
    there.close()
    result = here.probe(there.address, timeout=0.1).wait()
    assert result.code == Code.PEER_LOST and "unreachable" in result.message


def test_a_cancel_and_a_close_end_it(node, mute):
    here = node()
    cancelled, closed = here.probe(mute), here.probe(mute)
    cancelled.cancel()
    assert cancelled.wait().code == Code.CANCELLED and not closed.done
    here.close()
    assert closed.poll().code == Code.CANCELLED


def test_an_address_needs_a_port(node):
    with pytest.raises(kvferry.Error, match="no port"):
        node().probe("127.0.0.1")
