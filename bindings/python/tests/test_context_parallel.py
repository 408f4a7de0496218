"""Ranks that share out a request's tokens. The planner has its own tests."""

from collections.abc import Callable
from typing import Any

import kvferry
import numpy as np
import pytest
from helpers import succeed
from kvferry import Blocks, Code, Group

AXES = "block token dim"
TOKENS = 22
WHOLE = np.arange(1, 25, dtype=np.float32)
Open = Callable[..., kvferry.Transceiver]


def paged(slots: np.ndarray) -> list[np.ndarray]:
    return [slots.reshape(-1, 4, 1)]


def shards(rank: Open, size: int, **layout: Any) -> tuple[np.ndarray, list[kvferry.Transceiver]]:
    slots = np.zeros((size, 24), layout.pop("dtype", np.float32))
    return slots, [
        rank(paged(slots[at]), AXES, cp_rank=at, cp_size=size, **layout) for at in range(size)
    ]


def scatter(source: kvferry.Transceiver, ranks: list[kvferry.Transceiver]) -> None:
    receives = [node.receive("in", source.address, range(6), TOKENS) for node in ranks]
    succeed(source.send("in", range(6), TOKENS), *receives)


def held(slots: np.ndarray) -> list[list[int]]:
    return [[int(value) - 1 for value in row if value] for row in slots]


@pytest.mark.parametrize(
    ("interleave", "expected"),
    [
        (1, [range(0, 22, 4), range(1, 22, 4), range(2, 22, 4), range(3, 22, 4)]),
        (5, [[*range(5), 20, 21], range(5, 10), range(10, 15), range(15, 20)]),
        (16, [range(16), range(16, 22), [], []]),
        ("contiguous", [range(8), range(8, 16), range(16, 20), range(20, 22)]),
    ],
)
def test_each_rank_gets_its_own_tokens(rank: Open, interleave: Any, expected: list[Any]) -> None:
    slots, ranks = shards(rank, 4, cp_interleave=interleave)
    scatter(rank(paged(WHOLE), AXES), ranks)
    assert held(slots) == [list(tokens) for tokens in expected]


def test_a_rank_that_holds_nothing_lists_no_blocks(rank: Open) -> None:
    _, senders = shards(rank, 2, cp_interleave=8)
    _, receivers = shards(rank, 2, cp_interleave="contiguous")
    peers, lists = [node.address for node in senders], [[0], []]
    sends = [node.send("r", ids, 3, aux=b"x") for node, ids in zip(senders, lists, strict=True)]
    receives = [
        node.receive("r", peers, ids, 3) for node, ids in zip(receivers, lists, strict=True)
    ]
    succeed(*sends, *receives)
    assert [(it.wait().bytes, it.wait().aux) for it in receives] == [(12, b"x"), (0, b"x")]


@pytest.mark.parametrize(("sent", "kept"), [(np.float32, np.float16), (np.float16, np.float32)])
def test_slices_with_their_own_blocks_are_converted(rank: Open, sent: Any, kept: Any) -> None:
    _, senders = shards(rank, 3, dtype=sent)
    scatter(rank(paged(WHOLE.astype(sent)), AXES), senders)
    slots, receivers = shards(rank, 2, cp_interleave=2, dtype=kept, convert=True)
    peers = [node.address for node in senders]
    receives = [node.receive("r", peers, range(3), TOKENS) for node in receivers]
    sends = [node.send("r", None, TOKENS, sliced=True) for node in senders]
    for send in sends:
        send.send_slice(tokens=range(12), blocks=[0])
        send.send_slice(tokens=range(12, TOKENS), blocks=Blocks([1], first_block=1))
        send.finish()
    succeed(*sends, *receives)
    assert held(slots) == [[at for at in range(TOKENS) if at // 2 % 2 == it] for it in (0, 1)]


def test_a_replicated_group_is_whole_on_every_rank(rank: Open) -> None:
    slots = np.zeros((2, 24), np.float32)
    ranks = [
        rank([Group(paged(slots[at]), AXES, cp_replicated=True)], cp_rank=at, cp_size=2)
        for at in range(2)
    ]
    scatter(rank(paged(WHOLE), AXES), ranks)
    assert held(slots) == [list(range(TOKENS))] * 2


@pytest.mark.parametrize("interleave", [1, "contiguous"])
def test_a_prefix_is_pulled_unless_the_shards_depend_on_the_length(
    rank: Open, interleave: Any
) -> None:
    _, owners = shards(rank, 3, cp_interleave=interleave)
    scatter(rank(paged(WHOLE), AXES), owners)
    offers = [node.offer("k", range(6), TOKENS) for node in owners]
    peers = [node.address for node in owners]
    slots, (reader,) = shards(rank, 1)
    result = reader.pull("k", peers, range(3), 10).wait()
    if interleave == "contiguous":
        assert result.code == Code.MISMATCH and "contiguous shards" in result.message
    else:
        assert result.ok
    assert held(slots) == [list(range(10 if result.ok else 0))]
    succeed(reader.pull("k", peers, range(6), TOKENS))
    assert held(slots) == [list(range(TOKENS))]
    for offer in offers:
        offer.withdraw()


@pytest.mark.parametrize(
    ("position", "words"),
    [
        ({"cp_rank": 2, "cp_size": 2}, "cp_rank 2 is not below cp_size 2"),
        ({"cp_size": 0}, "cp_size must be from 1"),
        ({"cp_interleave": 0}, "cp_interleave must be from 1"),
        ({"cp_interleave": 2**64 - 1}, "cp_interleave must be from 1"),
        ({"cp_interleave": "helix"}, 'a number of tokens or "contiguous"'),
    ],
)
def test_a_bad_position_is_refused(rank: Open, position: dict[str, Any], words: str) -> None:
    with pytest.raises(kvferry.Error, match=words):
        rank(paged(WHOLE), AXES, **position)


def test_only_a_context_parallel_rank_has_a_cp_rank_in_its_metrics(rank: Open) -> None:
    assert 'cp_rank="1"' in shards(rank, 2)[1][1].metrics()
    assert "cp_rank" not in rank(paged(WHOLE), AXES).metrics()
