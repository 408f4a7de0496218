"""A request's blocks, in each group of a cache."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _arguments
from ._errors import Error


@dataclasses.dataclass(frozen=True, eq=False)
class Blocks:
    """A block list that starts later than its request does.

    Attributes:
        ids: The blocks in token order. Those that hold no wanted token are ignored.
        first_token: Earlier tokens do not move: the receiver has them already, or
            they have left a sliding window. By default, the session's.
        first_block: How many of the request's leading blocks `ids` leaves out.
    """

    ids: npt.ArrayLike
    first_token: int | None = None
    first_block: int = 0


GroupBlocks: TypeAlias = npt.ArrayLike | Blocks
# With several groups: a list for each, in the cache's order or by name.
RequestBlocks: TypeAlias = GroupBlocks | Sequence[GroupBlocks] | Mapping[str, GroupBlocks]


def _by_group(blocks: Any, names: list[str]) -> Sequence[GroupBlocks]:
    if isinstance(blocks, Mapping):
        if set(blocks) != set(names):
            raise Error(f"blocks names groups {list(blocks)}, but there are {names}")
        return [blocks[name] for name in names]
    first = blocks[0] if isinstance(blocks, list | tuple) and blocks else None
    nested = isinstance(first, Blocks | Sized) and getattr(first, "ndim", 1) > 0
    lists = blocks if nested else [blocks]
    if len(lists) != len(names):
        raise Error(f"blocks needs one list for each of {names}, but has {len(lists)}")
    return lists


def _to_abi(given: GroupBlocks, first_token: int) -> tuple[npt.NDArray[Any], int, int]:
    blocks = given if isinstance(given, Blocks) else Blocks(given)
    ids = _arguments.flat("blocks", _arguments.integers("blocks", blocks.ids))
    if blocks.first_token is not None:
        first_token = blocks.first_token
    return (
        _arguments.packed(ids, np.int64),
        _arguments.unsigned("first_token", first_token),
        _arguments.unsigned("first_block", blocks.first_block),
    )


def to_abi(
    blocks: RequestBlocks, names: list[str], first_token: int
) -> list[tuple[npt.NDArray[Any], int, int]]:
    """One entry for each of the groups in `names`."""
    return [_to_abi(given, first_token) for given in _by_group(blocks, names)]
