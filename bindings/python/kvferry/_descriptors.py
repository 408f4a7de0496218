"""Names bytes within regions, as arrays that pass to the library whole."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._arguments import flat, unsigned, words
from ._errors import Error

MAX_DIMS = 6

# A row of (region id, offset, length) for each span.
Spans: TypeAlias = npt.NDArray[np.uint64]


class WholeRegion:
    """Stands for its id where a region is named, and for all its bytes in a list."""

    id: int
    length: int

    def __index__(self) -> int:
        return self.id


@dataclasses.dataclass(frozen=True, eq=False)
class Strided:
    """One shape at many offsets.

    For each offset, and each index of `dims` with the last varying fastest: the
    `run` bytes at base + offset + sum(index * stride). Neighbours in a list that
    are given the same `offsets` object share it on the wire too.

    Attributes:
        dims: Up to six (count, stride in bytes) pairs.
    """

    region: SupportsIndex
    offsets: npt.ArrayLike
    run: int
    dims: Sequence[tuple[int, int]] = ()
    base: int = 0


_Part: TypeAlias = WholeRegion | Strided | npt.ArrayLike
Descriptors: TypeAlias = _Part | Sequence[_Part]


def spans(region: SupportsIndex, offsets: npt.ArrayLike, lengths: npt.ArrayLike) -> Spans:
    """Spans of one region, ours or a peer's. One length may serve for all."""
    starts = flat("offsets", np.atleast_1d(words("offsets", offsets)))
    rows = np.empty((len(starts), 3), np.uint64)
    rows[:, 0] = unsigned("region", region)
    rows[:, 1] = starts
    rows[:, 2] = _one_each(lengths, len(starts))
    return rows


def spans_from_addresses(
    region: SupportsIndex,
    region_address: int,
    region_length: int,
    addresses: npt.ArrayLike,
    lengths: npt.ArrayLike,
) -> Spans:
    """Spans from addresses in the space of the region's owner, as NIXL has them."""
    starts = flat("addresses", words("addresses", addresses))
    rows = np.empty((len(starts), 3), np.uint64)
    _core.spans_from_addresses(
        unsigned("region", region),
        unsigned("region_address", region_address),
        unsigned("region_length", region_length),
        starts,
        np.ascontiguousarray(_one_each(lengths, len(starts))),
        rows,
    )
    return rows


def spans_from_address_table(
    table: npt.ArrayLike, addresses: npt.ArrayLike, lengths: npt.ArrayLike
) -> Spans:
    """The same over many regions. `table` has a row of (id, address, length) for each."""
    regions = words("table", table)
    if regions.size > 0 and regions.shape[1:] != (3,):
        raise Error(
            f"table must have rows of (region id, address, length), not shape {regions.shape}"
        )
    starts = flat("addresses", words("addresses", addresses))
    rows = np.empty((len(starts), 3), np.uint64)
    sizes = np.ascontiguousarray(_one_each(lengths, len(starts)))
    _core.spans_from_address_table(regions, starts, sizes, rows)
    return rows


def _one_each(lengths: npt.ArrayLike, count: int) -> npt.NDArray[np.uint64]:
    sizes = words("lengths", lengths)
    if sizes.shape not in ((), (count,)):
        raise Error(f"there are {count} spans, but lengths has shape {sizes.shape}")
    return np.broadcast_to(sizes, (count,))


def _rows(name: str, part: Any) -> Spans:
    if isinstance(part, WholeRegion):
        return spans(part.id, 0, part.length)
    rows = words(name, part)
    if rows.size > 0 and (rows.ndim != 2 or rows.shape[1] != 3):
        raise Error(f"{name} must have rows of (region id, offset, length), not shape {rows.shape}")
    return rows.reshape(-1, 3)


def _strided(given: Strided, converted: dict[int, Any]) -> tuple[int, int, Spans, int, Spans]:
    if id(given.offsets) not in converted:
        converted[id(given.offsets)] = flat("offsets", words("offsets", given.offsets))
    offsets = converted[id(given.offsets)]
    dims = words("dims", given.dims)
    if dims.size > 0 and (dims.shape[1:] != (2,) or len(dims) > MAX_DIMS):
        raise Error(f"dims must be up to {MAX_DIMS} (count, stride) pairs, not {dims.shape}")
    region, base = unsigned("region", given.region), unsigned("base", given.base)
    return region, base, offsets, unsigned("run", given.run), dims


def _is_part(value: object) -> bool:
    return isinstance(value, WholeRegion | Strided) or getattr(value, "ndim", 0) == 2


def _convert(
    name: str, given: Descriptors
) -> tuple[Spans, list[tuple[int, int, Spans, int, Spans]]]:
    several = isinstance(given, list | tuple) and given and _is_part(given[0])
    parts: Any = given if several else [given]
    arrays: list[Spans] = []
    strided = []
    converted: dict[int, Any] = {}
    for part in parts:
        if isinstance(part, Strided):
            strided.append(_strided(part, converted))
        elif strided:
            raise Error(f"in {name}, spans must come before strided descriptors")
        else:
            arrays.append(_rows(name, part))
    return arrays[0] if len(arrays) == 1 else np.concatenate([_rows(name, []), *arrays]), strided


def to_list(name: str, given: Descriptors) -> _core.List:
    """One side's bytes in the ABI's order: spans, then strided descriptors."""
    return _core.List(*_convert(name, given))


def regions_of(name: str, given: Descriptors) -> set[int]:
    rows, strided = _convert(name, given)
    return {*np.unique(rows[:, 0]).tolist(), *(descriptor[0] for descriptor in strided)}


def to_spans(what: str, given: Descriptors) -> Spans:
    rows, strided = _convert("spans", given)
    if strided:
        raise Error(f"{what} is made of spans, not strided descriptors")
    return rows
