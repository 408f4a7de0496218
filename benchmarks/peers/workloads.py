"""What is moved. Both processes derive the same transfers from a seed."""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
from pathlib import Path
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

Words: TypeAlias = npt.NDArray[np.uint64]

BLOCK_TOKENS = 16
HEADS = 8
HEAD_BYTES = 128 * 2
PREFILL_RANKS = 2
DECODE_RANKS = 4
MODEL_SPAN = 32 << 10
FRAGMENT_BYTES = HEADS // DECODE_RANKS * HEAD_BYTES


@dataclasses.dataclass(frozen=True)
class Transfer:
    """Spans of one length, as offsets into the sender's and the receiver's pools."""

    source: Words
    destination: Words
    length: int
    # How many requests of equal size it is. They all start at once.
    concurrent: int = dataclasses.field(default=1, kw_only=True)

    @property
    def size(self) -> int:
        return len(self.source) * self.length

    def contiguous(self) -> Transfer:
        """As many bytes, in one piece on both sides."""
        offsets = np.arange(len(self.source), dtype=np.uint64) * np.uint64(self.length)
        return Transfer(offsets, offsets, self.length)


@dataclasses.dataclass(frozen=True)
class Request(Transfer):
    """A request's cache, both as fragments and as the blocks that they come from."""

    source_blocks: Words
    destination_blocks: Words
    tokens: int


@dataclasses.dataclass(frozen=True)
class Shuffled:
    """`count` transfers of `spans` spans each, scattered over both pools."""

    pool_size: int
    length: int
    spans: int
    count: int = 1
    concurrent: int = 1

    def __post_init__(self) -> None:
        if self.size > self.pool_size:
            raise ValueError(f"the spans of {self.length} bytes do not fit the pool")

    @property
    def size(self) -> int:
        return self.length * self.spans * self.count

    def transfers(self, seed: int) -> list[Transfer]:
        random = np.random.default_rng(seed)

        def offsets() -> Words:
            slots = random.choice(self.pool_size // self.length, (self.count, self.spans), False)
            return (slots * self.length).astype(np.uint64)

        return [
            Transfer(*sides, self.length, concurrent=self.concurrent)
            for sides in zip(offsets(), offsets(), strict=True)
        ]

    def shortened(self, most_spans: int = 4096) -> Shuffled:
        """A cheaper likeness, for trying settings."""
        spans = min(self.spans, most_spans, (64 << 20) // self.length)
        return dataclasses.replace(
            self, spans=spans, count=min(self.count, 50 // self.concurrent + 1)
        )

    def describe(self) -> str:
        at_once = f"{self.concurrent} at once x " * (self.concurrent > 1)
        return (
            f"{self.count} x {at_once}{self.spans // self.concurrent:,} spans of {self.length:,} B"
        )


@dataclasses.dataclass(frozen=True)
class ModelCache(Shuffled):
    """The spans hold a model's bfloat16 cache, repeated as often as it takes."""

    file: Path = dataclasses.field(kw_only=True)

    def contents(self) -> npt.NDArray[np.uint16]:
        """A row for each span."""
        return np.resize(np.fromfile(self.file, np.uint16), (self.spans, self.length // 2))

    def shortened(self, most_spans: int = 4096) -> Shuffled:
        return dataclasses.replace(self, spans=min(self.spans, 256))

    def describe(self) -> str:
        return f"{super().describe()}, from {self.file.name}"


def to_e4m3(bfloat16: npt.NDArray[np.uint16]) -> npt.NDArray[np.uint8]:
    """Of finite values, by looking for the nearest."""
    exponents, mantissas = np.divmod(np.arange(127), 8)
    sizes = np.where(exponents > 0, mantissas + 8, 2 * mantissas) * 2.0 ** (exponents - 10)
    values = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32)
    between = (sizes[:-1] + sizes[1:]) / 2
    down, up = np.searchsorted(between, values, "left"), np.searchsorted(between, values, "right")
    nearest = np.where(down % 2 == 0, down, up).astype(np.uint8)
    signs = (bfloat16 >> 8 & 0x80).astype(np.uint8)
    return np.asarray(nearest[bfloat16 & 0x7FFF] | signs)


@dataclasses.dataclass(frozen=True)
class HeadSplit:
    """Prompts moved in turn between NHD caches, from 2 tensor-parallel ranks to 4."""

    pool_size: int
    layers: int
    prompts: tuple[int, ...]

    def __post_init__(self) -> None:
        if sum(map(_blocks_for, self.prompts)) > self.blocks:
            raise ValueError(f"the trace's {sum(self.prompts):,} tokens do not fit the pool")

    @property
    def size(self) -> int:
        return sum(self.prompts) * self.layers * 2 * HEADS * HEAD_BYTES

    @property
    def blocks(self) -> int:
        return self.pool_size // (self.layers * 2 * BLOCK_TOKENS * HEADS * HEAD_BYTES)

    def shape(self, ranks: int) -> tuple[int, ...]:
        """A pool's bytes as (rank, layer, kv, block, token, head, dim)."""
        return ranks, self.layers, 2, self.blocks, BLOCK_TOKENS, HEADS // ranks, HEAD_BYTES

    def transfers(self, seed: int) -> list[Transfer]:
        random = np.random.default_rng(seed)
        ours, theirs = (random.permutation(self.blocks).astype(np.uint64) for _ in range(2))
        ends = itertools.accumulate(map(_blocks_for, self.prompts), initial=0)
        return [
            Request(
                self._fragments(PREFILL_RANKS, ours[first:end], tokens),
                self._fragments(DECODE_RANKS, theirs[first:end], tokens),
                FRAGMENT_BYTES,
                ours[first:end],
                theirs[first:end],
                tokens,
            )
            for tokens, (first, end) in zip(self.prompts, itertools.pairwise(ends), strict=True)
        ]

    def shortened(self, most_spans: int = 4096) -> HeadSplit:
        return dataclasses.replace(self, prompts=(min(self.prompts[0], most_spans // 8),))

    def describe(self) -> str:
        return (
            f"the first {len(self.prompts)} requests, one at a time: {sum(self.prompts):,} tokens, "
            f"{self.layers} layers of {HEADS} heads of {HEAD_BYTES} B, "
            f"{self.size // FRAGMENT_BYTES:,} fragments of {FRAGMENT_BYTES} B"
        )

    def _fragments(self, ranks: int, blocks: Words, tokens: int) -> Words:
        """Offsets in a pool of `ranks` ranks, by decode rank, layer, kv and token."""
        shape = self.shape(ranks)
        part, layer, kv, token = np.ix_(*map(np.arange, (DECODE_RANKS, self.layers, 2, tokens)))
        rank, head = np.divmod(part * (HEADS // DECODE_RANKS), HEADS // ranks)
        block = blocks.astype(np.int64)[token // BLOCK_TOKENS]
        index = np.ravel_multi_index(
            (rank, layer, kv, block, token % BLOCK_TOKENS, head), shape[:-1]
        )
        return (np.ravel(index) * HEAD_BYTES).astype(np.uint64)


Workload: TypeAlias = Shuffled | HeadSplit


def _blocks_for(tokens: int) -> int:
    return math.ceil(tokens / BLOCK_TOKENS)


def read_prompts(trace: Path, count: int) -> tuple[int, ...]:
    """The lengths of the first prompts in a Mooncake-format trace."""
    prompts = []
    with trace.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                tokens = json.loads(line)["input_length"]
            except (ValueError, KeyError, TypeError):
                tokens = None
            if type(tokens) is not int or tokens < 1:
                raise ValueError(f"{trace}, line {number}: no positive input_length")
            prompts.append(tokens)
            if len(prompts) == count:
                break
    if not prompts:
        raise ValueError(f"{trace} has no requests")
    return tuple(prompts)
