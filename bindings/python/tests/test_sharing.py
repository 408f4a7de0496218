"""Fan-out, reads and offers."""

import asyncio
import subprocess
import sys

import kvferry
import numpy as np
import pytest
from helpers import BACKENDS, PATIENCE, ROOT, noise, succeed, zeros
from kvferry import Code


def test_a_send_reports_each_group(prefill, rank):
    landed = zeros()
    decode, quitter = rank(landed), rank(zeros())
    send = prefill.send("r", [1], 4, receivers=2)
    receive = decode.receive("r", prefill.address, [2], 4)
    assert succeed(receive).deliveries == ()
    assert not send.done
    quitter.cancel_remote_send("r", prefill.address, "the user left")
    result = send.wait(PATIENCE)
    served, failed = result.deliveries
    assert served == kvferry.Delivery(Code.OK, "", result.bytes, False, "", decode.address, 1)
    assert (result.code, failed.code, failed.ok) == (Code.CANCELLED, Code.CANCELLED, False)
    assert "the user left" in failed.message
    assert np.array_equal(landed[0][:, 2], noise()[0][:, 1])


@pytest.mark.parametrize("receivers", [0, -1, 257, 1.5, "2", None])
def test_a_wrong_count_of_receivers_is_refused(prefill, receivers):
    with pytest.raises(kvferry.Error, match="receivers"):
        prefill.send("r", [1], 4, receivers=receivers)


def test_an_offer_is_pulled_until_its_block_ends(prefill, rank):
    landed = zeros()
    replica = rank(landed)
    with prefill.offer("key", [1, 3], 8, aux=b"note", lease=PATIENCE) as offer:
        assert succeed(replica.pull("key", prefill.address, [5, 6], 8)).aux == b"note"
        succeed(replica.pull("key", [prefill.address], [7], 3, first_token=1))
        assert repr(offer) == "<kvferry.Offer 'key' PENDING>"
    assert offer.withdraw().ok
    assert np.array_equal(landed[2][:, [5, 6]], noise()[2][:, [1, 3]])
    assert np.array_equal(landed[2][:, 7, 1:3], noise()[2][:, 1, 1:3])
    assert not landed[2][:, 7, [0, 3]].any()
    assert replica.pull("key", prefill.address, [5], 4).wait().code == Code.NOT_GRANTED


def test_an_offer_ends_with_its_lease_and_may_be_awaited(prefill):
    async def expire():
        return await prefill.offer("key", [1], 4, lease=0.01)

    assert asyncio.run(expire()).code == Code.DEADLINE_EXCEEDED
    with pytest.raises(kvferry.Error, match="lease"):
        prefill.offer("key", [1], 4, lease=0)


def test_the_example_shares_a_prefix():
    example = ROOT / "examples/python/prefix_sharing.py"
    printed = subprocess.check_output([sys.executable, example], text=True, timeout=2 * PATIENCE)
    assert printed.splitlines() == [
        "pulled 48 tokens into blocks of 32",
        "pulled 20 tokens into blocks of 8",
        "NOT_GRANTED, so this replica would compute the prompt itself",
    ]


@pytest.fixture
def agents(closing):
    def open_pair(backend="shm"):
        owner, reader = (
            closing(kvferry.Agent(backend=backend, peer_timeout=PATIENCE)) for _ in range(2)
        )
        return owner, reader, reader.add_peer(owner.info)

    return open_pair


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_read_takes_spans_labels_and_prepared_lists(agents, backend):
    owner, reader, peer = agents(backend)
    landed = bytearray(b"........")
    theirs, ours = owner.register(b"abcdefgh"), reader.register(landed)
    grant = owner.grant(theirs, readable=True, writable=False)
    assert succeed(peer.read(grant.token, theirs.spans([6, 0], 1), ours.spans([0], 2))).bytes == 2
    grant.bind("middle", theirs.spans([3], 2))
    succeed(peer.read(grant.token, label="middle", local=ours.spans([2], 2)))
    remote, local = peer.prepare(theirs.spans(range(8), 1)), reader.prepare(ours.spans(range(8), 1))
    succeed(peer.read(grant.token, remote[[7, 7]], local[6:]))
    assert landed == b"gade..hh"
    assert peer.write(grant.token, ours, theirs).wait().code == Code.NOT_GRANTED


def test_a_grant_is_not_readable_unless_it_says_so(agents):
    owner, reader, peer = agents()
    theirs, ours = owner.register(bytearray(b"secret")), reader.register(bytearray(6))
    plain, both = owner.grant(theirs), owner.grant(theirs, readable=True)
    assert peer.read(plain.token, theirs, ours).wait().code == Code.NOT_GRANTED
    succeed(peer.read(both.token, theirs, ours))
    succeed(peer.write(both.token, ours, theirs))
    with pytest.raises(kvferry.Error, match="readable, writable or both"):
        owner.grant(theirs, writable=False)


def test_nothing_is_read_into_an_immutable_object(agents):
    owner, reader, peer = agents()
    theirs, frozen = owner.register(bytearray(4)), reader.register(b"keep")
    grant = owner.grant(theirs, readable=True)
    for local in (frozen, reader.prepare(frozen), reader.prepare(frozen)[[0]]):
        with pytest.raises(kvferry.Error, match="read-only"):
            peer.read(grant.token, theirs, local)
