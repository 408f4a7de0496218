"""Gathers a worker's layers into a `kvferry.KvCache`."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import kvferry
import torch
from vllm.config import VllmConfig
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheSpec

from .checkpoint import digest_of
from .layouts import Part, is_indexer, parts_of
from .place import Place
from .settings import Settings, unsupported

_LAYER_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")
_CONVERTIBLE = {"fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}
# Each part of a group, with its module, by the layer's number.
_Members: TypeAlias = dict[int, tuple[Part, Any]]


class _Key(NamedTuple):
    """What the layers of one group have in common."""

    number: int  # Of vLLM's group.
    label: str
    heads: int | None  # In the model.
    first_head: int | None
    sharded: bool  # By token.


@dataclasses.dataclass(frozen=True)
class Layer:
    """One of vLLM's caches. A layer of the model may have several."""

    name: str
    number: int
    group: int  # vLLM's.
    is_indexer: bool


@dataclasses.dataclass(frozen=True)
class Description:
    kv_cache: kvferry.KvCache
    layers: list[Layer]
    # For each group of `kv_cache`, the vLLM group whose block list it follows.
    group_numbers: list[int]

    def in_order(self, blocks: Mapping[int, kvferry.Blocks]) -> list[kvferry.Blocks]:
        return [blocks[number] for number in self.group_numbers]


def _layers(cache_config: KVCacheConfig) -> Iterator[tuple[int, str, KVCacheSpec]]:
    """Each layer that owns a cache, with the number of its group."""
    owners = {name for tensor in cache_config.kv_cache_tensors for name in tensor.layers}
    for number in cache_config.transfer_group_ids:
        group = cache_config.kv_cache_groups[number]
        # Older releases give a group one spec, which may hold one for each layer.
        holder = getattr(group, "kv_cache_spec", group)
        for name in group.layer_names:
            if name in owners:
                yield number, name, getattr(holder, "kv_cache_specs", {}).get(name, holder)


def _shared_heads(config: VllmConfig, cache_config: KVCacheConfig) -> int | None:
    """The model's KV heads, if ranks hold replicas of them.

    A layer knows only this rank's heads, and the model's count may not be every
    layer's. Unless all are alike, each rank's head is taken as distinct. That is always
    right between equal tensor-parallel sizes, and refused between others.
    """
    modules = config.compilation_config.static_forward_context
    kinds = {
        (type(spec), spec.page_size_bytes, getattr(modules[name], "sliding_window", None))
        for _, name, spec in _layers(cache_config)
        if isinstance(spec, AttentionSpec)
    }
    heads: int = config.model_config.get_total_num_kv_heads()
    draft = getattr(config.speculative_config, "draft_model_config", None)
    alike = len(kinds) == 1 and (draft is None or draft.get_total_num_kv_heads() == heads)
    return heads if alike and heads < config.parallel_config.tensor_parallel_size else None


def describe(
    config: VllmConfig,
    settings: Settings,
    cache_config: KVCacheConfig,
    tensors: Mapping[str, torch.Tensor],
    place: Place,
) -> Description:
    modules = config.compilation_config.static_forward_context
    shared_heads = _shared_heads(config, cache_config)

    # Both sides must arrive at the same names, whatever their parallel shapes.
    members: dict[_Key, _Members] = collections.defaultdict(dict)
    layers = []
    for number, name, spec in _layers(cache_config):
        layer = _LAYER_NUMBER.search(name)
        if layer is None or name not in modules:
            raise unsupported(f"layer {name}, which is not a numbered layer of the model")
        layers.append(Layer(name, int(layer.group()), number, is_indexer(spec)))
        label = f"{name[: layer.start()]}*{name[layer.end() :]}"
        attention = isinstance(spec, AttentionSpec)
        if attention:
            label += f" {spec.head_size}+{spec.head_size_v}"
        sharded = place.interleave is not None and spec.dcp_sharded
        tp_rank, tp_size = place.head_position(sharded)
        for part in parts_of(name, modules[name], spec, tensors[name], settings.convert):
            heads = part.heads and part.heads * (1 if part.has_every_head else tp_size)
            if attention and part.heads == 1 and shared_heads:
                heads = shared_heads
            # Under DCP, the cache's tp_rank does not say which heads every group has.
            first_head = None
            if heads and place.tp_ranks_to_a_head > 1:
                first_head = 0 if part.heads == heads else tp_rank * heads // tp_size
            key = _Key(number, f"{label} {part.name}", heads, first_head, sharded)
            members[key][layers[-1].number] = part, modules[name]

    cache_dtype = config.cache_config.cache_dtype
    groups = [_group(key, parts, cache_dtype, settings.convert) for key, parts in members.items()]
    cache = kvferry.KvCache(
        groups,
        **place.for_kv_cache(),
        fingerprint=ascii(config.model_config.served_model_name)[-256:],
        weights_digest=settings.weights_digest or digest_of(config),
        convert=settings.convert,
    )
    return Description(cache, layers, [key.number for key in members])


def _scale(name: str, layer: Any, attribute: str) -> float:
    values = getattr(layer, attribute).flatten().unique()
    if len(values) != 1 or getattr(layer, "calculate_kv_scales", False):
        raise unsupported(f"converting {name}, whose FP8 scales vary by head or are found later")
    return float(values[0])


def _group(key: _Key, members: _Members, cache_dtype: str, convert: bool) -> kvferry.Group:
    name = f"{key.number} {key.label} x{key.heads or 1}"
    first, _ = next(iter(members.values()))
    element_type, scales = first.element_type, None
    dtype: Any = getattr(first.tensor, "dtype", None)
    # vLLM keeps most kinds of FP8 as bytes, and has two names for one of them.
    if element_type is None and dtype == torch.uint8:
        element_type = {"fp8": "fp8_e4m3"}.get(cache_dtype, cache_dtype)
    if convert and first.scale is not None and dtype.itemsize == 1:
        element_type = _CONVERTIBLE.get(element_type or "", element_type)
        scales = {at: _scale(name, layer, first.scale) for at, (_, layer) in members.items()}
    return kvferry.Group(
        {at: part.tensor for at, (part, _) in members.items()},
        first.axes,
        name=name,
        total_heads=key.heads,
        first_head=key.first_head,
        element_type=element_type,
        scales=scales,
        cp_replicated=not key.sharded,
    )
