"""Describes one rank's KV cache by named axes. See docs/layouts.md."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, SupportsFloat, TypeAlias, TypeGuard

from . import _arguments, _tensors
from ._arguments import optional_count, text, unsigned
from ._errors import Error
from ._tensors import Tensor
from ._view import View

# For each layer a tensor or a (K, V) pair: in order, or by the layer's number in
# the model. Or one tensor, whose first axis or `layer` axis counts the layers.
Layers: TypeAlias = Iterable[Tensor] | Mapping[int, Tensor] | Tensor
# One string, or one for K and one for V.
Axes: TypeAlias = str | tuple[str, str]
# For each layer a number, or one for K and one for V: in order, or by the keys of `layers`.
Scale: TypeAlias = SupportsFloat | Iterable[SupportsFloat]
Scales: TypeAlias = Iterable[Scale] | Mapping[int, Scale]

_USUAL_AXES = "kv block token head dim"
_CONTIGUOUS = (1 << 64) - 1  # KVF_CP_CONTIGUOUS


@dataclasses.dataclass(frozen=True)
class _Part:
    """A layer's K, V or both."""

    layer: int
    axes: str
    view: View

    @property
    def planes(self) -> int:
        extents = zip(self.axes.split(), self.view.shape, strict=True)
        return math.prod(extent for name, extent in extents if name == "kv")

    def to_abi(self, first_layer: int) -> tuple[Any, ...]:
        return (
            self.view.address,
            unsigned("a layer's number", first_layer + self.layer, 32),
            text("axes", self.axes),
            self.view.shape,
            # Only an axis of one element, whose stride is unused, can be reversed.
            [abs(stride) for stride in self.view.strides],
        )


def _axis_names(axes: object) -> list[str]:
    if not isinstance(axes, str):
        raise _arguments.wrong_type("axes", f'a str such as "{_USUAL_AXES}"', axes)
    return axes.split()


def _check_rank(name: str, names: list[str], view: View) -> None:
    if len(names) != len(view.shape):
        raise Error(
            f'{name} has shape {view.shape}, but there are {len(names)} axes: "{" ".join(names)}"'
        )


def _unstacked(tensor: Tensor, axes: Axes) -> Iterator[_Part]:
    names = _axis_names(axes)
    if "layer" not in names:
        names.insert(0, "layer")
    view = _tensors.view_of("the cache", tensor)
    _check_rank("a tensor of every layer", names, view)
    axis = names.index("layer")
    del names[axis]
    for layer, part in enumerate(view.unstack(axis)):
        yield _Part(layer, " ".join(names), part)


def _parts_of_layer(layer: int, entry: Tensor, axes: Axes) -> Iterator[_Part]:
    name = f"layer {layer}"
    split = isinstance(entry, tuple | list)
    if split and len(entry) != 2:
        raise Error(f"{name} must be a tensor or a (K, V) pair")
    each = axes if split and isinstance(axes, tuple) and len(axes) == 2 else [axes] * 2
    for tensor, its_axes in zip(entry if split else [entry], each, strict=False):
        names, view = _axis_names(its_axes), _tensors.view_of(name, tensor)
        _check_rank(name, names, view)
        yield _Part(layer, " ".join(names), view)


def _parts(layers: Layers, axes: Axes) -> Iterator[_Part]:
    if _tensors.is_tensor(layers):
        yield from _unstacked(layers, axes)
        return
    if not isinstance(layers, Iterable):
        raise _arguments.wrong_type("layers", "a list of tensors", layers)
    for layer, entry in layers.items() if isinstance(layers, Mapping) else enumerate(layers):
        yield from _parts_of_layer(unsigned("a layer's number", layer), entry, axes)


def _scales_of_layer(layer: int, given: Any, planes: int) -> list[float]:
    """A tensor of one element is a number, wherever it lies."""
    try:
        several = isinstance(given, tuple | list) or getattr(given, "ndim", 0) > 0
        scales = [float(scale) for scale in (given if several else [given])]
    except (TypeError, ValueError, RuntimeError):
        raise _arguments.wrong_type(
            f"the scale of layer {layer}", "a number or a (K, V) pair of them", given
        ) from None
    if len(scales) not in (1, planes):
        raise Error(f"layer {layer} has {len(scales)} scales, and takes 1 or {planes}")
    return scales * (planes // len(scales))


def _flat_scales(scales: Scales | None, parts: list[_Part]) -> list[float]:
    if scales is None:
        return []
    if not isinstance(scales, Iterable) or getattr(scales, "ndim", 1) == 0:
        raise _arguments.wrong_type("scales", "a list with an entry for each layer", scales)
    planes: collections.Counter[int] = collections.Counter()
    for part in parts:
        planes[part.layer] += part.planes
    if isinstance(scales, Mapping):
        by_layer = dict(scales)
    elif len(listed := list(scales)) == len(planes):
        by_layer = dict(zip(planes, listed, strict=True))
    else:
        raise Error(f"scales has {len(listed)} entries for {len(planes)} layers")
    if by_layer.keys() != planes.keys():
        raise Error(f"scales is for layers {list(by_layer)}, and the tensors are {list(planes)}")
    return [
        scale
        for layer in sorted(planes)
        for scale in _scales_of_layer(layer, by_layer[layer], planes[layer])
    ]


def _only(what: str, values: Iterable[object]) -> None:
    distinct = sorted({str(value) for value in values})
    if len(distinct) > 1:
        raise Error(f"{what} must be the same, but are {' and '.join(distinct)}")


def _interleave(given: int | str) -> int:
    if not isinstance(given, str):
        return unsigned("cp_interleave", given, 40, least=1)
    if given != "contiguous":
        raise Error(f'cp_interleave must be a number of tokens or "contiguous", not {given!r}')
    return _CONTIGUOUS


class Group:
    """Layers that share a block list. Ranks match their groups by name.

    Args:
        layers: The tensors, which are used in place.
        axes: A name for each axis of a tensor: kv, block, token, head or dim.
        total_heads: The model's KV heads. By default, this rank's times `tp_size`.
        first_head: This rank's first, where heads do not divide evenly over ranks.
        element_type: The type's name, for tensors that cannot say it themselves.
        scales: What each layer's elements are multiplied by to give its values.
        cp_replicated: Every context-parallel rank holds all of this group's tokens.
    """

    def __init__(
        self,
        layers: Layers,
        axes: Axes = _USUAL_AXES,
        *,
        name: str = "kv",
        total_heads: int | None = None,
        first_head: int | None = None,
        element_type: str | None = None,
        scales: Scales | None = None,
        cp_replicated: bool = False,
    ) -> None:
        self.name = name
        self._numbered = isinstance(layers, Mapping)
        self._parts = list(_parts(layers, axes))
        if not self._parts:
            raise Error(f"group {name!r} has no layers")
        self._views = [part.view for part in self._parts]
        _only("a group's dtypes", (view.element_type for view in self._views))
        self._members = (
            _flat_scales(scales, self._parts),
            text("name", name),
            text("element_type", element_type or self._views[0].element_type),
            self._views[0].element_size,
            optional_count("total_heads", total_heads, 32),
            first_head is not None,
            unsigned("first_head", first_head or 0, 32),
            bool(cp_replicated),
        )

    def _to_abi(self, first_layer: int) -> tuple[Any, ...]:
        tensors = [part.to_abi(0 if self._numbered else first_layer) for part in self._parts]
        return tensors, *self._members


class KvCache:
    """One rank's cache: its tensors, and its place among the model's ranks.

    Args:
        layers: As for `Group`, as are `axes`, `total_heads`, `first_head`,
            `element_type` and `scales`. Or a list of groups, which carry those themselves.
        first_layer: The model's number for the first of `layers`. Later pipeline
            stages need it, unless `layers` maps numbers to tensors.
        total_layers: In the model. If given, a missing stage is noticed.
        fingerprint: If both sides give one, they must be equal.
        weights_digest: The same, and then the fingerprints are not compared.
        convert: Receive from caches of another element type, or with other scales.
        cp_interleave: Token t is on rank `(t // cp_interleave) % cp_size`, which packs its
            tokens in order into its own blocks. With "contiguous", each rank holds one run
            of the request's blocks.
    """

    def __init__(
        self,
        layers: Layers | Sequence[Group],
        axes: Axes | None = None,
        *,
        tp_rank: int = 0,
        tp_size: int = 1,
        total_heads: int | None = None,
        first_head: int | None = None,
        element_type: str | None = None,
        pp_rank: int = 0,
        pp_size: int = 1,
        first_layer: int | None = None,
        total_layers: int | None = None,
        fingerprint: str | None = None,
        scales: Scales | None = None,
        convert: bool = False,
        weights_digest: str | None = None,
        cp_rank: int = 0,
        cp_size: int = 1,
        cp_interleave: int | Literal["contiguous"] = 1,
    ) -> None:
        if _is_groups(layers):
            if any(it is not None for it in (axes, total_heads, first_head, element_type, scales)):
                raise Error(
                    "with groups, give axes, total_heads, first_head, element_type and scales "
                    "to each group"
                )
            self.groups: tuple[Group, ...] = tuple(layers)
        else:
            only = Group(
                layers,
                _USUAL_AXES if axes is None else axes,
                total_heads=total_heads,
                first_head=first_head,
                element_type=element_type,
                scales=scales,
            )
            self.groups = (only,)

        views = [view for group in self.groups for view in group._views]
        _only("the devices of a cache's tensors", (view.place for view in views))
        self._place = views[0].place
        self._writable = all(view.writable for view in views)
        self._owners = [view.owner for view in views]

        numbered = all(group._numbered for group in self.groups)
        if first_layer is None and pp_rank != 0 and not numbered:
            raise Error(f"pipeline stage {pp_rank} needs first_layer")
        first = unsigned("first_layer", first_layer or 0, 32)
        self._abi_groups = [group._to_abi(first) for group in self.groups]
        self._abi_rank = (
            unsigned("tp_rank", tp_rank, 32),
            unsigned("tp_size", tp_size, 32, least=1),
            unsigned("pp_rank", pp_rank, 32),
            unsigned("pp_size", pp_size, 32, least=1),
            optional_count("total_layers", total_layers, 32),
            None if fingerprint is None else text("fingerprint", fingerprint),
            bool(convert),
            None if weights_digest is None else text("weights_digest", weights_digest),
            unsigned("cp_rank", cp_rank, 32),
            unsigned("cp_size", cp_size, 32, least=1),
            _interleave(cp_interleave),
        )


def _is_groups(layers: object) -> TypeGuard[Sequence[Group]]:
    return (
        isinstance(layers, list | tuple)
        and len(layers) > 0
        and all(isinstance(item, Group) for item in layers)
    )
