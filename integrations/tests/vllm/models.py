"""Stand-ins for a model's layers, over vLLM's own cache specs and back ends.

A layer writes values that follow from the whole prefix, the layer, the head and the
channel. Before each step it checks all that attention would read, so a byte that is
missing, stale or misplaced fails the step.
"""

import dataclasses
import types

import numpy as np
import torch
from vllm.model_executor.layers.mamba.mamba_utils import is_conv_state_dim_first
from vllm.v1.attention.backends.mla.indexer import DeepseekV32IndexerBackend
from vllm.v1.attention.backends.registry import AttentionBackendEnum, MambaAttentionBackendEnum
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.kv_cache_interface import (
    AttentionSpec,
    KVQuantMode,
    MambaSpec,
    MLAAttentionSpec,
    SparseCacheRole,
)

HEADS, HEAD_SIZE, LATENT = 4, 8, 24
WINDOW, CHUNK = 40, 48
PRIME = 32749


def prefix_hashes(tokens):
    hashes, value = [], 1
    for token in tokens:
        value = (value * 1009 + token) % PRIME
        hashes.append(value)
    return np.array(hashes, np.int64)


def sample(hashes):
    return int(hashes[-1]) % 1000


def completion(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(sample(prefix_hashes(tokens)))
    return tokens[len(prompt) :]


def values(hashes, salt, heads, width):
    """Of shape (tokens, heads, width), and never 0."""
    grid = np.asarray(heads)[:, None] * 211 + np.arange(width) * 7 + salt * 1999
    return ((hashes[:, None, None] + grid) % PRIME + 1).astype(np.int16)


def share(count, rank, ranks):
    return np.arange(max(1, count // ranks)) + rank * count // ranks


@dataclasses.dataclass
class Attention:
    number: int
    tp_rank: int
    tp_size: int
    backend: str = "TRITON_ATTN"
    sliding_window: int | None = None
    chunk: int | None = None
    spec_changes: dict = dataclasses.field(default_factory=dict)
    isa: str = "vec"
    shard: tuple[int, int, int] = (0, 1, 1)  # The DCP rank, size and interleave.

    def held(self, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of that range that this rank holds, and the place of each among its own."""
        rank, size, interleave = self.shard
        tokens = np.arange(end)
        if self.spec_changes.get("dcp_sharded", True):
            tokens = tokens[tokens // interleave % size == rank]
        return tokens[tokens >= first], np.flatnonzero(tokens >= first)

    @property
    def name(self):
        return f"model.layers.{self.number}.self_attn.attn"

    @property
    def heads(self):
        return [0] if "MLA" in self.backend else share(HEADS, self.tp_rank, self.tp_size)

    def get_attn_backend(self):
        return AttentionBackendEnum[self.backend].get_class()

    def cache_config(self, config):
        kind, size = (
            (MLAAttentionSpec, LATENT) if "MLA" in self.backend else (AttentionSpec, HEAD_SIZE)
        )
        spec = kind(
            block_size=config.cache_config.block_size,
            num_kv_heads=len(self.heads),
            head_size=size,
            **{"dtype": torch.bfloat16, **self.spec_changes},
        )
        spec = self.get_attn_backend().customize_spec(spec)
        if self.sliding_window:
            return managers.SlidingWindowManager.layer_config(
                spec, sliding_window=self.sliding_window
            )
        if self.chunk:
            return managers.ChunkedLocalAttentionManager.layer_config(
                spec, attention_chunk_size=self.chunk
            )
        return managers.FullAttentionManager.layer_config(spec)

    def bind(self, tensor, block_size):
        self.pages, self.block_size = tensor.view(torch.int16).numpy(), block_size

    def forward(self, hashes, start, blocks):
        first = max(0, start - self.sliding_window + 1) if self.sliding_window else 0
        if self.chunk:
            first = start - start % self.chunk
        at, own = self.held(first, len(hashes))
        slots = np.array(blocks)[own // self.block_size] * self.block_size + own % self.block_size
        page, row = np.divmod(slots, self.pages.shape[2])
        wanted = values(hashes[at], self.number, self.heads, self.pages.shape[3])
        old = np.count_nonzero(at < start)
        wrong = (self.pages[page[:old], :, row[:old]] != wanted[:old]).any(axis=(1, 2))
        assert not wrong.any(), f"{self.name} has wrong tokens {at[:old][wrong]}"
        self.pages[page[old:], :, row[old:]] = wanted[old:]


class Indexer(Attention):
    """Sparse attention's. A page has 128 bytes for each token, and then 4 for each."""

    @property
    def name(self):
        return f"model.layers.{self.number}.self_attn.indexer.k_cache"

    def get_attn_backend(self):
        return DeepseekV32IndexerBackend

    def cache_config(self, config):
        spec = MLAAttentionSpec(
            block_size=config.cache_config.block_size,
            num_kv_heads=1,
            cache_role=SparseCacheRole.INDEXER,
            **{"head_size": 132, "dtype": torch.uint8, **self.spec_changes},
        )
        return managers.FullAttentionManager.layer_config(spec)

    def forward(self, hashes, start, blocks):
        size, wanted = self.block_size, values(hashes, self.number + 70, [0], 66)[:, 0]
        for token, own in zip(*self.held(0, len(hashes)), strict=True):
            row = wanted[token]
            page, slot = self.pages[blocks[own // size]].reshape(-1), own % size
            places = np.r_[slot * 64 : slot * 64 + 64, size * 64 + slot * 2 + np.arange(2)]
            assert token >= start or (page[places] == row).all(), f"{self.name} at {token}"
            page[places] = row


class Scaled(Attention):
    """Holds real numbers, in bfloat16 or in FP8 with a scale for K and another for V."""

    @property
    def _k_scale(self):
        return torch.tensor(0.3 * (self.number + 1))

    @property
    def _v_scale(self):
        return torch.tensor(0.07 * (self.number + 1))

    def bind(self, tensor, block_size):
        super().bind(tensor, block_size)
        self.tensor = tensor

    def forward(self, hashes, start, blocks):
        width = self.tensor.shape[3]
        wanted = torch.from_numpy(values(hashes, self.number, self.heads, width) / 2000).bfloat16()
        if self.tensor.dtype == torch.uint8:
            is_key = torch.arange(width) < (width if "MLA" in self.backend else HEAD_SIZE)
            scaled = wanted.float() / torch.where(is_key, self._k_scale, self._v_scale)
            wanted = scaled.to(torch.float8_e4m3fn).view(torch.uint8)
        at = torch.arange(len(hashes))
        page, row = torch.tensor(blocks)[at // self.block_size], at % self.block_size
        assert torch.equal(self.tensor[page[:start], :, row[:start]], wanted[:start]), self.name
        self.tensor[page[start:], :, row[start:]] = wanted[start:]


@dataclasses.dataclass
class Mamba:
    number: int
    tp_rank: int
    tp_size: int
    kind: str = "MAMBA2"
    groups: int = 4  # With one, every rank holds all of B and C.
    beside_mla: bool = False  # Its pages are padded to the attention's.

    @property
    def norm(self):
        return types.SimpleNamespace(n_groups=self.groups)

    def channels(self, index, size):
        return (
            range(size) if index and self.groups == 1 else share(size, self.tp_rank, self.tp_size)
        )

    @property
    def name(self):
        return f"model.layers.{self.number}.mixer"

    def states(self, prefix_hash):
        """A convolution's state of three sharded projections, and a state for each head."""
        at = np.array([prefix_hash])
        sections = [HEADS * 2, 4, 4] if self.kind == "MAMBA2" else [4, 4, HEADS * 2]
        conv = np.concatenate(
            [
                values(at, self.number + 10 * index, self.channels(index, size), 3)[0]
                for index, size in enumerate(sections)
            ]
        )
        state = values(at, self.number + 50, share(HEADS, self.tp_rank, self.tp_size), 10)
        conv = conv if is_conv_state_dim_first() else conv.T
        return conv, state.reshape(-1, 2, 5).astype(np.float32)

    def cache_config(self, config):
        cache = config.cache_config
        backend = "TRITON_MLA" if self.beside_mla else Attention.backend
        attention = Attention(0, self.tp_rank, self.tp_size, backend).cache_config(config).spec
        spec = MambaSpec(
            block_size=cache.block_size
            if cache.enable_prefix_caching
            else config.model_config.max_model_len,
            shapes=tuple(state.shape for state in self.states(0)),
            dtypes=(torch.bfloat16, torch.float32),
            page_size_padded=attention.page_size_bytes,
            mamba_type=MambaAttentionBackendEnum[self.kind],
        )
        return managers.MambaManager.layer_config(
            spec, enable_prefix_caching=cache.enable_prefix_caching
        )

    def bind(self, tensor, block_size):
        self.pages, self.block_size = tensor[:, 0, 0].numpy(), block_size

    def forward(self, hashes, start, blocks):
        def packed(tokens):
            states = self.states(hashes[tokens - 1])
            return np.frombuffer(b"".join(state.tobytes() for state in states), np.int8)

        if start:
            found = self.pages[blocks[(start - 1) // self.block_size]]
            assert (found == packed(start)).all(), f"{self.name} has the wrong state at {start}"
        self.pages[blocks[(len(hashes) - 1) // self.block_size]] = packed(len(hashes))


FP8 = {"dtype": torch.uint8, "kv_quant_mode": KVQuantMode.FP8_PER_TENSOR}
# FlashMLA's rows, which hold their own scales.
SELF_SCALED = FP8 | {"cache_dtype_str": "fp8_ds_mla", "state_content_bytes": 656}

# Each is four layers, as a class and its keywords for each of their caches.
FULL = [(Attention, {})] * 4
MLA = [(Attention, {"backend": "TRITON_MLA"})] * 4
WINDOWED = [(Attention, {"sliding_window": WINDOW})] * 4
FULL_AND_WINDOW = [FULL[0], WINDOWED[0]] * 2
FULL_AND_CHUNKED = [FULL[0], (Attention, {"chunk": CHUNK})] * 2
FULL_AND_MAMBA2 = [FULL[0], (Mamba, {})] * 2
FULL_AND_GDN = [FULL[0], (Mamba, {"kind": "GDN_ATTN"})] * 2
FULL_AND_LINEAR = [FULL[0], (Mamba, {"kind": "LINEAR"})] * 2
FULL_AND_ONE_GROUP = [FULL[0], (Mamba, {"groups": 1})] * 2
SPARSE = [(Indexer, {}), (Attention, {"backend": "FLASHMLA_SPARSE"})] * 4
SPARSE_FP8 = [
    SPARSE[0],
    (Attention, {"backend": "FLASHMLA_SPARSE", "spec_changes": SELF_SCALED}),
] * 4
