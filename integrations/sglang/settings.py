"""Refuses, at start-up and by name, a server that cannot be served."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

import kvferry
import sglang
from sglang.srt.layers.cp.base import is_cp_sharded_padded
from sglang.srt.runtime_context import get_disagg, get_memory, get_parallel, get_spec

from .. import common

unsupported = functools.partial(common.unsupported, "SGLang")

_RELEASE = "1.0"


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "on", "yes")


def lease_seconds() -> float:
    given = os.environ.get("KVFERRY_LEASE") or "30"
    with contextlib.suppress(ValueError):
        if 1 <= (seconds := float(given.removesuffix("s"))) <= 3600:
            return seconds
    raise kvferry.Error(f"KVFERRY_LEASE must be from 1 to 3600 seconds, not {given!r}")


def check_server(scheduler: Any) -> None:
    # A release may lay a cache out anew under the same shapes and names.
    if not sglang.__version__.startswith(f"{_RELEASE}.") and not is_set("KVFERRY_ANY_VERSION"):
        raise unsupported(
            f"SGLang {sglang.__version__}, only {_RELEASE}; "
            "to try it all the same, set KVFERRY_ANY_VERSION=1"
        )
    parallel, disagg = get_parallel(), get_disagg()
    # Otherwise each of these ranks holds a replica of the cache.
    attention_cp = parallel.attn_cp_size > 1
    for asked, feature in (
        (attention_cp and disagg.disaggregation_mode == "decode", "--attn-cp-size on decode"),
        (attention_cp and parallel.attn_dcp_size > 1, "--attn-cp-size with --dcp-size"),
        (attention_cp and is_cp_sharded_padded(), "--attn-cp-size with a strategy that shards KV"),
        (parallel.enable_cp_tp_group_sharing, "--enable-cp-tp-group-sharing"),
        (parallel.enable_dsa_cache_layer_split, "--enable-dsa-cache-layer-split"),
        (parallel.enable_kv_cache_sharding, "--enable-kv-cache-sharding"),
        (get_spec().speculative_algorithm, "speculative decoding (--speculative-algorithm)"),
        (get_memory().enable_unified_memory, "--enable-unified-memory"),
        (scheduler.enable_hisparse, "--enable-hisparse"),
        (disagg.enable_pd_role_switch, "--enable-pd-role-switch"),
        (
            disagg.disaggregation_enable_kv_checksum,
            "--disaggregation-enable-kv-checksum; KVFERRY_CHECKSUM=on checks every chunk",
        ),
    ):
        if asked:
            raise unsupported(feature)
