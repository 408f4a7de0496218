import kvferry
import ml_dtypes
import numpy as np
import pytest
from helpers import BACKENDS, PATIENCE, succeed

VALUES = np.random.default_rng(5).normal(size=1_500_000).astype(ml_dtypes.bfloat16).view(np.uint8)
NOISE = np.random.default_rng(6).integers(0, 256, len(VALUES), np.uint8)


@pytest.fixture
def writer(closing):
    """Opens two agents. Returns a function that writes between them, and gives the ratio."""

    def open_pair(sending, receiving, **both):
        sender, receiver = (
            closing(kvferry.Agent(compress=compress, peer_timeout=PATIENCE, **both))
            for compress in (sending, receiving)
        )
        peer = sender.add_peer(receiver.info)

        def write(source):
            landed = np.zeros_like(source)
            region, before = receiver.register(landed), receiver.stats().wire_bytes_received
            grant, destination = receiver.grant(region), kvferry.spans(region.id, [0], len(source))
            sent = succeed(
                peer.write(grant.token, sender.register(source), destination, notice=b"!")
            )
            assert succeed(grant.expect()).wire_bytes == sent.wire_bytes
            assert np.array_equal(landed, source)
            total = sender.stats().wire_bytes_sent
            assert total == before + sent.wire_bytes == receiver.stats().wire_bytes_received
            assert f"kvferry_sent_wire_bytes_total {total}\n" in sender.metrics()
            return sent.bytes / sent.wire_bytes

        return write

    return open_pair


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "more", [{}, {"checksum": True}, {"secret": "s", "encrypt": "on", "copy_threads": 2}], ids=str
)
def test_values_shrink_and_noise_hardly_grows(writer, backend, more):
    write = writer("auto", "on", backend=backend, **more)
    for length in (8192, 65537, len(VALUES)):
        assert write(VALUES[:length]) > 1.4
        assert 1 / 1.01 < write(NOISE[:length]) < 1
    assert write(VALUES[:8191]) == 1


@pytest.mark.parametrize(("sending", "receiving"), [("on", "off"), ("off", "on"), ("auto", "auto")])
def test_off_wins_and_auto_leaves_shared_memory_alone(writer, sending, receiving):
    write = writer(sending, receiving, backend="shm", chunk_size="16KiB")
    assert write(VALUES) == 1
