"""Context parallelism in SGLang's real pools, with its own rule for rows, and no server."""

import contextlib
import dataclasses
import types
from typing import Any

import kvferry
import pytest
import torch
from kvferry.integrations.sglang.cache import Model, Pools
from kvferry.integrations.sglang.plugin import admit_decode_context_parallelism
from sglang.srt.arg_groups.model_override_base import resolving_view
from sglang.srt.arg_groups.pd_disaggregation_hook import handle_pd_disaggregation
from sglang.srt.disaggregation.base.conn import StateType
from sglang.srt.layers.dcp.layout import localize_dcp_indices
from sglang.srt.mem_cache import memory_pool
from sglang.srt.server_args import ServerArgs
from test_caches import COMMON, PAGE, attention, mamba2

TOKENS = 19


@dataclasses.dataclass
class Rank:
    model: Model
    has_state: bool = False

    def __post_init__(self) -> None:
        self.pool = memory_pool.MLATokenToKVPool(
            **COMMON, dtype=torch.float32, kv_lora_rank=6, qk_rope_head_dim=2, layer_num=1
        )
        self.states = mamba2(self.model.tp_size) if self.has_state else None
        self.pools = describe(self.pool, self.model, self.states)
        # SGLang's allocator widens a page to hold a page of each rank.
        width = PAGE * self.model.dcp_size
        self.pages = [7, 2, 5, 1, 3][: -(-TOKENS // width)]
        at = torch.arange(TOKENS)
        slots = torch.tensor(self.pages)[at // width] * width + at % width
        dcp_size = self.model.dcp_size
        rows = localize_dcp_indices(slots, dcp_size, self.model.tp_rank % dcp_size)
        self.rows, self.tokens = rows[rows >= 0], at[rows >= 0]

    def blocks(self, first_token: int = 0) -> dict[str, kvferry.Blocks]:
        pages = self.pages[first_token // self.pools.page_size :]
        states = [[1]] if self.has_state else None
        return self.pools.blocks(TOKENS, pages, states, first_token=first_token)

    def expected(self, first_token: int = 0) -> torch.Tensor:
        buffer, wanted = torch.zeros_like(self.pool.kv_buffer[0]), self.tokens >= first_token
        buffer[self.rows[wanted]] = (self.tokens[wanted] + 1.0)[:, None, None]
        return buffer


def describe(pool: Any, model: Model, states: Any = None) -> Pools:
    kinds = [StateType.MAMBA] if states else []
    return Pools(types.SimpleNamespace(state_types=kinds, page_size=PAGE), pool, states, model)


def side(tp: int = 1, dcp: int = 1, cp: int = 1, has_state: bool = False) -> list[Rank]:
    return [
        Rank(Model(tp, 1, 1, None, True, tp_rank, dcp, cp_rank, cp), has_state)
        for cp_rank in range(cp)
        for tp_rank in range(tp)
    ]


def move(prefill: list[Rank], decode: list[Rank], first_token: int = 0) -> None:
    with contextlib.ExitStack() as stack:

        def opened(rank: Rank) -> kvferry.Transceiver:
            return stack.enter_context(kvferry.Transceiver(rank.pools.kv_cache(), backend="shm"))

        peers, sessions = [], []
        for rank in prefill:
            rank.pool.kv_buffer[0].copy_(rank.expected())
            peers.append((node := opened(rank)).address)
            sessions.append(node.send("r", rank.blocks(), TOKENS))
        sessions += [
            opened(it).receive("r", peers, it.blocks(first_token), TOKENS) for it in decode
        ]
        assert [it.wait().message for it in sessions if not it.wait().ok] == []
    for rank in decode:
        assert torch.equal(rank.pool.kv_buffer[0], rank.expected(first_token))


@pytest.mark.parametrize(
    ("prefill", "decode", "first_token"),
    [
        ({"tp": 2}, {"tp": 4, "dcp": 4}, 0),
        ({"tp": 3, "dcp": 3}, {"tp": 4, "dcp": 2}, 8),
        ({"tp": 2, "dcp": 2}, {}, 4),
        ({"tp": 2, "cp": 2}, {"tp": 2, "dcp": 2}, 0),
    ],
)
def test_each_rank_gets_the_rows_that_sglang_gives_it(
    prefill: dict[str, Any], decode: dict[str, Any], first_token: int
) -> None:
    move(side(**prefill), side(**decode), first_token)


def test_state_stays_split_by_head_over_ranks_that_split_the_tokens() -> None:
    (whole,), halves = side(has_state=True), side(tp=2, dcp=2, has_state=True)
    source = whole.states.mamba_cache.temporal.normal_()
    move([whole], halves)
    landed = torch.cat([half.states.mamba_cache.temporal[0, 1] for half in halves])
    assert torch.equal(landed, source[0, 1])


def test_other_caches_are_refused_by_name() -> None:
    with pytest.raises(kvferry.Error, match=r"--dcp-size\) with a cache other than MLA's"):
        describe(attention(), Model(2, 1, 1, None, False, dcp_size=2))
    with pytest.raises(kvferry.Error, match=r"--attn-cp-size\) with recurrent state"):
        side(cp=2, has_state=True)


def test_sglangs_own_check_admits_only_this_backend() -> None:
    def resolve(backend: str) -> Any:
        given = {"disaggregation_mode": "decode", "disaggregation_transfer_backend": backend}
        args = ServerArgs(model_path="dummy", tp_size=2, dcp_size=2, **given)
        admit_decode_context_parallelism(args, handle_pd_disaggregation)
        return resolving_view(args)

    assert resolve("kvferry").dcp_size == 2
    with pytest.raises(ValueError, match="PD decode DCP requires"):
        resolve("another")
