import kvferry
import numpy as np
import pytest
from kvferry import Code


@pytest.fixture
def pair(closing):
    sender, receiver = (closing(kvferry.Agent(backend="shm")) for _ in range(2))
    landed = bytearray(b"....")
    source, target = sender.register(b"abcd"), receiver.register(landed)
    grant, peer = receiver.grant(target), sender.add_peer(receiver.info)
    ours, theirs = (
        sender.prepare(source.spans(range(4), 1)),
        peer.prepare(target.spans(range(4), 1)),
    )
    return lambda *lists: peer.write(grant.token, *lists).wait(), ours, theirs, landed


@pytest.mark.parametrize(
    ("picked", "placed", "expected"),
    [
        ([3, 0], np.array([0, 3], np.int32), b"d..a"),
        (slice(None, None, -1), slice(None), b"dcba"),
        (2, 1, b".c.."),
        ([], [], b"...."),
    ],
)
def test_a_write_picks_spans_by_index(pair, picked, placed, expected):
    write, ours, theirs, landed = pair
    assert write(ours[picked], theirs[placed]).ok
    assert landed == expected


def test_a_whole_list_needs_no_indices(pair):
    write, ours, theirs, landed = pair
    assert len(ours) == 4 and write(ours, theirs).ok
    assert landed == b"abcd"


def test_bad_indices_and_closed_lists_are_refused(pair):
    write, ours, theirs, landed = pair
    for indices, complaint in ([4], "index 4"), ([-1], "negative"), ([True], "integers"):
        with pytest.raises(kvferry.Error, match=complaint):
            write(ours[indices], theirs[0])
    with pytest.raises(kvferry.Error, match="not prepared with this agent"):
        write(theirs, ours)
    ours.close()
    with pytest.raises(kvferry.Error, match="prepared list is closed") as raised:
        write(ours, theirs)
    assert raised.value.code == Code.INVALID_HANDLE and landed == b"...."
