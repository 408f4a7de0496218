"""The flags that a server is refused for, read from SGLang's own configuration."""

import types

import kvferry
import pytest
from kvferry.integrations.sglang.settings import check_server
from sglang.srt.layers.cp import base as context_parallelism
from sglang.srt.runtime_context import get_context

ATTENTION_CP = {"tp_size": 4, "attn_cp_size": 2, "disaggregation_mode": "prefill"}


@pytest.fixture
def start(monkeypatch):
    def with_flags(flags):
        # SGLang chooses its strategy once in a process.
        monkeypatch.setattr(context_parallelism, "_STRATEGY", None)
        with get_context().override_server_args(**flags):
            check_server(types.SimpleNamespace(enable_hisparse=False))

    return with_flags


@pytest.mark.parametrize(
    ("served", "added", "named"),
    [
        (ATTENTION_CP, {"disaggregation_mode": "decode"}, "--attn-cp-size on decode"),
        (ATTENTION_CP, {"dcp_size": 2}, "--attn-cp-size with --dcp-size"),
        (ATTENTION_CP, {"enable_cp_tp_group_sharing": True}, "--enable-cp-tp-group-sharing"),
        (ATTENTION_CP, {"enable_dsa_cache_layer_split": True}, "--enable-dsa-cache-layer-split"),
        (
            {"tp_size": 2, "dcp_size": 2, "disaggregation_mode": "decode"},
            {"enable_kv_cache_sharding": True},
            "--enable-kv-cache-sharding",
        ),
        ({}, {"speculative_algorithm": "EAGLE"}, "--speculative-algorithm"),
        ({}, {"enable_unified_memory": True}, "--enable-unified-memory"),
        ({}, {"enable_pd_role_switch": True}, "--enable-pd-role-switch"),
        ({}, {"disaggregation_enable_kv_checksum": True}, "KVFERRY_CHECKSUM=on"),
    ],
)
def test_a_flag_that_cannot_be_served_is_named(start, served, added, named):
    start(served)
    with pytest.raises(kvferry.Error, match=named):
        start(served | added)


def test_a_strategy_is_refused_only_if_it_shards_the_cache(start, monkeypatch):
    flags = ATTENTION_CP | {"enable_prefill_cp": True, "cp_strategy": "zigzag"}
    start(flags)
    monkeypatch.setattr(context_parallelism.ContextParallelStrategy, "cp_kv_sharded", True)
    with pytest.raises(kvferry.Error, match="a strategy that shards KV"):
        start(flags)
