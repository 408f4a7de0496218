"""Describes SGLang's pools as a `kvferry.KvCache`, and a request's pages as its blocks."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import kvferry
import numpy as np
import torch
from sglang.srt.disaggregation.base.conn import KVArgs, StateType
from sglang.srt.mem_cache.memory_pool import HybridLinearKVPool, MHATokenToKVPool, MLATokenToKVPool
from sglang.srt.mem_cache.swa_memory_pool import SWAKVPool

from .settings import unsupported


@dataclasses.dataclass(frozen=True)
class Model:
    """What the pools do not say about themselves."""

    tp_size: int
    heads: int  # The model's KV heads, in its full layers and in those with a window.
    window_heads: int
    window: int | None
    is_mamba2: bool
    tp_rank: int = 0
    # Runs of this many tensor-parallel ranks take a request's tokens in turn.
    dcp_size: int = 1
    # Of attention context parallelism, whose ranks each hold all of the tokens.
    cp_rank: int = 0
    cp_size: int = 1


class Pools:
    """A rank's full-attention layers, and any with a sliding window or recurrent state."""

    def __init__(self, args: KVArgs, pool: Any, state_pool: Any, model: Model) -> None:
        self._state_types = list(args.state_types)
        for kind in self._state_types:
            if kind not in (StateType.SWA, StateType.MAMBA) or self._state_types.count(kind) > 1:
                raise unsupported(f"state of the kind {kind.name}, which {type(pool).__name__} has")
        # The tokens to one of a request's pages. It names a page on each rank that shares them.
        self.page_size: int = args.page_size * model.dcp_size
        self._model, self._window = model, model.window
        full, windowed = _attention_pools(pool)
        self._full = list(_attention_groups("full", *full, model.heads, model))
        self._windowed, self._recurrent = [], []
        if windowed is not None:
            groups = _attention_groups("window", *windowed, model.window_heads, model)
            self._windowed = list(groups)
        if StateType.MAMBA in self._state_types:
            self._recurrent = list(_state_groups(state_pool, model))
        self.groups = self._full + self._windowed + self._recurrent

    def kv_cache(self, **more: Any) -> kvferry.KvCache:
        """`more` is the rest of `kvferry.KvCache`'s keywords."""
        model = self._model
        tp_rank, dcp_rank = divmod(model.tp_rank, model.dcp_size)
        return kvferry.KvCache(
            self.groups,
            tp_rank=tp_rank,
            tp_size=model.tp_size // model.dcp_size,
            cp_rank=dcp_rank if model.dcp_size > 1 else model.cp_rank,
            cp_size=max(model.dcp_size, model.cp_size),
            **more,
        )

    def window_start(self, tokens: int, page_size: int) -> int:
        """The first token whose window pages a prefill with this page size sends."""
        if self._window is None:
            return tokens
        return max(tokens - self._window, 0) // page_size * page_size

    def blocks(
        self,
        tokens: int,
        pages: Any = (),
        states: Sequence[Any] | None = None,
        *,
        first_token: int = 0,
        window_start: int = 0,
    ) -> dict[str, kvferry.Blocks]:
        """`pages` begin at `first_token`. Without `states`, only they are named."""
        blocks = {group.name: kvferry.Blocks([], first_token=tokens) for group in self.groups}
        for group in self._full:
            blocks[group.name] = kvferry.Blocks(pages, first_token, first_token // self.page_size)
        for kind, ids in zip(self._state_types, states or (), strict=False):
            slots = np.asarray(ids).reshape(-1)
            if kind == StateType.MAMBA:
                blocks |= {group.name: kvferry.Blocks(slots, 0) for group in self._recurrent}
            else:
                # A window's pages are the request's last.
                skipped = -(-tokens // self.page_size) - len(slots)
                first = min(max(skipped * self.page_size, window_start), tokens)
                blocks |= {it.name: kvferry.Blocks(slots, first, skipped) for it in self._windowed}
        return blocks


# A pool, and for each of the model's layers in it, its index there.
_Layers = tuple[Any, Mapping[int, int]]


def _attention_pools(pool: Any) -> tuple[_Layers, _Layers | None]:
    if type(pool) is SWAKVPool:
        indices: dict[bool, dict[int, int]] = {False: {}, True: {}}
        for layer, (index, windowed) in pool.layers_mapping.items():
            indices[windowed][layer] = index
        return (pool.full_kv_pool, indices[False]), (pool.swa_kv_pool, indices[True])
    if type(pool) is HybridLinearKVPool:
        return (pool.full_kv_pool, pool.full_attention_layer_id_mapping), None
    return (pool, {pool.start_layer + index: index for index in range(pool.layer_num)}), None


def _attention_groups(
    name: str, pool: Any, layers: Mapping[int, int], model_heads: int, model: Model
) -> Iterator[kvferry.Group]:
    if model.dcp_size > 1 and (type(pool) is not MLATokenToKVPool or pool.dcp_replicated):
        raise unsupported("decode context parallelism (--dcp-size) with a cache other than MLA's")
    # A subclass lays its pages out in another way, or keeps more beside them.
    if type(pool) is MLATokenToKVPool:
        parts, axes, heads = {"latent": pool.kv_buffer}, "block token dim dim", None
    elif type(pool) is not MHATokenToKVPool:
        raise unsupported(f"a cache of the kind {type(pool).__name__}")
    elif pool.kv_cache_layout != "nhd":
        raise unsupported(f"the cache layout {pool.kv_cache_layout}")
    elif pool.is_quantized_kv_cache:
        raise unsupported(f"a cache quantized by {type(pool.quant_method).__name__}")
    else:
        # Keys and values may differ in size.
        parts, axes = {"keys": pool.k_buffer, "values": pool.v_buffer}, "block token head dim"
        replicated = pool.head_num == 1 and model_heads < model.tp_size
        heads = model_heads if replicated else pool.head_num * model.tp_size
    # Only this much of a buffer need be backed by memory. Page 0 is SGLang's padding.
    rows = (pool.size // pool.page_size + 1) * pool.page_size
    for part, buffers in parts.items() if layers else ():
        yield kvferry.Group(
            {
                layer: buffers[index][:rows].unflatten(0, (-1, pool.page_size))
                for layer, index in layers.items()
            },
            axes,
            name=f"{name} {part}",
            total_heads=heads,
            element_type=str(pool.dtype).removeprefix("torch."),  # FP8 is stored as bytes.
            cp_replicated=model.dcp_size == 1,
        )


def _conv_sections(pool: Any, channels: int, model: Model) -> list[int] | None:
    """The projections that a convolution's channels hold. Each is sharded by itself."""
    if pool.conv_shard_groups is not None:
        sections = [whole // model.tp_size for whole in pool.conv_shard_groups]
    elif model.is_mamba2:
        values = pool.mamba_cache.temporal.shape[2] * pool.mamba_cache.temporal.shape[3]
        sections = [values, (channels - values) // 2, (channels - values) // 2]
    else:
        return None
    return sections if min(sections) > 0 and sum(sections) == channels else None


def _state_parts(
    pool: Any, field: str, state: torch.Tensor, axis: int, model: Model
) -> Iterator[tuple[str, torch.Tensor]]:
    """Each as (slots, what is sharded, the rest)."""
    if field == "temporal":
        yield "", state.view(*state.shape[:2], -1)
    elif state.ndim == 3 and (sections := _conv_sections(pool, state.shape[1 + axis], model)):
        for index, section in enumerate(state.movedim(1 + axis, 1).split(sections, dim=1)):
            yield f" section {index}", section
    else:
        # Only each rank's whole share is known, so it moves between equal sizes alone.
        yield f" of {model.tp_size} ranks", state.view(len(state), 1, -1)


def _state_groups(pool: Any, model: Model) -> Iterator[kvferry.Group]:
    if model.cp_size > 1:
        raise unsupported("context parallelism (--attn-cp-size) with recurrent state")
    members: dict[str, dict[int, torch.Tensor]] = collections.defaultdict(dict)
    seen: collections.Counter[tuple[str, int]] = collections.Counter()
    for field, state, axis, layer in pool._iter_transfer_state_entries():
        if field not in ("conv", "temporal") or axis is None:
            raise unsupported(f"recurrent state of the kind {field}")
        for part, tensor in _state_parts(pool, field, state, axis, model):
            members[f"{field} {seen[field, layer]}{part}"][layer] = tensor
        seen[field, layer] += 1
    for name, layers in members.items():
        # Every tensor-parallel rank has heads of its own, even where ranks share out tokens.
        heads = next(iter(layers.values())).shape[1]
        total, first = heads * model.tp_size, heads * model.tp_rank
        yield kvferry.Group(
            layers, "block head dim", name=name, total_heads=total, first_head=first
        )
