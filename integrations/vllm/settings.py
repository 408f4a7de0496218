"""Reads `kv_connector_extra_config`, and refuses an engine that cannot be served."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import kvferry
import vllm
from vllm.config import VllmConfig

from .. import common

_OLDEST, _NEWEST = (0, 31), (0, 35)


def unsupported(what: str) -> kvferry.Error:
    return common.unsupported("vLLM", what)


def _positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise kvferry.Error(f"{name} must be a positive number, not {value!r}")
    return value


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise kvferry.Error(f"{name} must be true or false, not {value!r}")
    return value


@dataclasses.dataclass(frozen=True)
class Settings:
    lease: float  # Seconds that prefill keeps a cache without word from decode.
    bytes_per_second: float | None
    streaming: bool
    convert: bool
    weights_digest: str | None
    drain_timeout: float
    options: dict[str, Any]  # The transceiver's, which checks them itself.

    @classmethod
    def of(cls, config: VllmConfig) -> Settings:
        options = dict(config.kv_transfer_config.kv_connector_extra_config)
        # A release may lay a cache out anew under the same shapes and names.
        known = _OLDEST <= tuple(vllm.__version_tuple__[:2]) <= _NEWEST
        if options.pop("any_version", False) is not True and not known:
            raise unsupported(
                f"vLLM {vllm.__version__}, only 0.{_OLDEST[1]} to 0.{_NEWEST[1]}; "
                'to try it all the same, set "any_version": true'
            )
        parallel = config.parallel_config
        replicas = parallel.prefill_context_parallel_size > parallel.decode_context_parallel_size
        # Each replica must receive, and vLLM tells the scheduler of only one that could send.
        if replicas and config.kv_transfer_config.kv_role == "kv_both":
            raise unsupported(
                "kv_role kv_both with prefill context parallelism, unless decode context "
                "parallelism shards the cache; choose kv_producer or kv_consumer"
            )
        if getattr(config.cache_config, "use_replayssm", False):
            raise unsupported("ReplaySSM, which keeps state outside the cache")
        rate = options.pop("bytes_per_second", None)
        return cls(
            lease=_positive("lease", options.pop("lease", 30)),
            bytes_per_second=None if rate is None else _positive("bytes_per_second", rate),
            streaming=_flag("streaming", options.pop("streaming", False)),
            convert=_flag("convert", options.pop("convert", False)),
            weights_digest=options.pop("weights_digest", None),
            # vLLM gives a worker 5 s to exit.
            drain_timeout=_positive("drain_timeout", options.pop("drain_timeout", 4)),
            options=options,
        )
