"""Decode context parallelism (DCP), which shards a cache, and prefill's (PCP), which copies it."""

from collections.abc import Callable
from typing import Any

import models
import pytest
from engine import EngineError
from flow import Pair, prompt_of, right_answer
from test_layouts import check

Start = Callable[..., Pair]
REPLICATED = (models.Attention, {"spec_changes": {"dcp_sharded": False}})


@pytest.mark.parametrize(
    ("model", "prefill", "decode"),
    [
        (models.MLA, {"tp": 2}, {"tp": 4, "dcp": 4}),
        (models.MLA, {"tp": 2, "dcp": 2, "interleave": 16}, {"tp": 4, "dcp": 2, "pp": 2}),
        (models.FULL, {"tp": 2}, {"tp": 8, "dcp": 2, "interleave": 4}),
        (models.FULL, {"tp": 8, "dcp": 2, "block_size": 64, "kernel_block_size": 16}, {}),
        (models.FULL, {"pcp": 3, "dcp": 3, "tp": 2}, {"tp": 8, "dcp": 2}),
        (models.MLA, {"pcp": 2, "dcp": 4, "tp": 2}, {"tp": 2}),
        (models.FULL, {"pcp": 2, "tp": 2}, {"pcp": 2}),
        (models.SPARSE, {"block_size": 64}, {"block_size": 64, "tp": 2, "dcp": 2}),
        ([models.MLA[0], (models.Mamba, {"beside_mla": True})] * 2, {"tp": 2}, {"tp": 4, "dcp": 2}),
        (
            [models.FULL[0], REPLICATED] * 2,
            {"tp": 8, "dcp": 2},
            {"tp": 8, "dcp": 2, "interleave": 8},
        ),
    ],
)
def test_the_sides_may_differ_in_context_parallelism(
    pair: Start, model: Any, prefill: dict[str, int], decode: dict[str, int]
) -> None:
    check(pair(model, prefill, decode))


@pytest.mark.parametrize("prefill", [{"tp": 2, "dcp": 2}, {"pcp": 2}])
def test_a_context_parallel_prefill_streams(pair: Start, prefill: dict[str, int]) -> None:
    decode = {"tp": 4, "dcp": 4, "interleave": 2}
    both = pair(models.MLA, prefill | {"streaming": True}, decode).learn_identity()
    _, request = both.call_both("r", prompt_of(700))
    assert both.finish(request) == right_answer(prompt_of(700))
    assert both.computed_on_decode(request) == 1
    both.drain()


def test_replicas_that_both_send_and_receive_are_refused(start: Callable[..., object]) -> None:
    with pytest.raises(EngineError, match=r"kv_role kv_both with prefill context parallelism"):
        start(role="kv_both", pcp=2)
