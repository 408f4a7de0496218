"""Lists of spans that are checked once, for writes to pick from by index."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from . import _core, _descriptors
from ._arguments import flat, words
from ._core import Handle
from ._descriptors import Descriptors
from ._handle import Closeable


class Prepared(Closeable):
    """One side of a write or a read: the whole list, or `prepared[indices]`.

    It comes from `Agent.prepare` or `Peer.prepare`. Closing it affects no write that has begun.
    """

    def __init__(
        self, owner: Closeable, prepare: Callable[[Handle, _core.List], Handle], spans: Descriptors
    ) -> None:
        rows = _descriptors.to_spans("a prepared list", spans)
        listed = _core.List(rows, [])
        self._handle = prepare(owner._handle, listed)
        self._owner, self._length, self._first_region = owner, len(rows), listed.first_region
        self._regions = set(np.unique(rows[:, 0]).tolist())

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, indices: npt.ArrayLike | slice) -> Selection:
        """Those spans, in that order."""
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(self._length))
        return Selection(self, flat("indices", np.atleast_1d(words("indices", indices))))


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """Some spans of a prepared list."""

    prepared: Prepared
    indices: npt.NDArray[np.uint64] | None


def to_list(name: str, given: Descriptors | Prepared | Selection) -> _core.List:
    """One side of a write, in any of its forms."""
    if isinstance(given, Prepared):
        given = Selection(given, None)
    if not isinstance(given, Selection):
        return _descriptors.to_list(name, given)
    prepared = given.prepared
    return _core.list_of_prepared(prepared._handle, given.indices, prepared._first_region)


def regions_of(name: str, given: Descriptors | Prepared | Selection) -> set[int]:
    if isinstance(given, Selection):
        given = given.prepared
    return given._regions if isinstance(given, Prepared) else _descriptors.regions_of(name, given)
