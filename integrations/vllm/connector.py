"""The class that vLLM loads. It passes each call to the scheduler's or the worker's side."""

from __future__ import annotations

from typing import Any

import torch
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1 import base
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorRole,
    KVConnectorTransferResults,
    SupportsHMA,
)
from vllm.v1.core.kv_cache_manager import KVCacheBlocks, KVCacheManager
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.request import Request

from . import plugin
from .loads import Loads
from .messages import Orders, RankAddress
from .offers import Offers
from .request_facts import asks
from .settings import Settings
from .stats import KvferryMetrics, KvferryStats
from .worker import WorkerSide

# MultiConnector finds a child's statistics by its name, even if it was loaded by its path.
plugin.register()


class KvferryConnector(KVConnectorBase_V1, SupportsHMA):
    if hasattr(base, "CacheHitSource"):  # Since vLLM 0.32.
        _cache_hit_source = base.CacheHitSource.P2P
    # An instance gets the first two with a cache manager, or the third with tensors.
    _offers: Offers
    _loads: Loads
    _worker: WorkerSide

    def __init__(
        self, vllm_config: VllmConfig, role: KVConnectorRole, kv_cache_config: KVCacheConfig
    ) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self._settings = Settings.of(vllm_config)
        self._orders = Orders()

    # In the scheduler.

    def bind_kv_cache_manager(self, kv_cache_manager: KVCacheManager) -> None:
        super().bind_kv_cache_manager(kv_cache_manager)
        self._offers = Offers(self._vllm_config, kv_cache_manager, self._settings.streaming)
        self._loads = Loads(self._vllm_config, kv_cache_manager)

    def set_xfer_handshake_metadata_pp_aware(
        self, metadata: dict[tuple[int, int], RankAddress]
    ) -> None:
        self._offers.set_ranks(metadata)

    def on_new_request(self, request: Request) -> None:
        if asks(request, "do_remote_decode"):
            self._offers.add(request, self._orders)
        if asks(request, "do_remote_prefill"):
            self._loads.add(request, self._orders)

    def get_num_new_matched_tokens(
        self, request: Request, num_computed_tokens: int
    ) -> tuple[int | None, bool]:
        tokens = self._loads.tokens_to_load(request, num_computed_tokens)
        return tokens, bool(tokens)

    def get_loaded_kv_cache_group_ids(self, request: Request) -> tuple[int, ...]:
        """None, so that vLLM still zeroes new blocks, where the model needs that.

        A receive leaves the slots past its tokens alone, and there another group's
        stale bytes may read as NaN. The zeroing is queued before the receive starts.
        """
        return ()

    def update_state_after_alloc(
        self, request: Request, blocks: KVCacheBlocks, num_external_tokens: int
    ) -> None:
        self._loads.allocated(request, blocks, num_external_tokens, self._orders)

    def build_connector_meta(self, scheduler_output: SchedulerOutput) -> Orders:
        orders, self._orders = self._orders, Orders()
        self._offers.scheduled(scheduler_output, orders)
        self._loads.scheduled(scheduler_output)
        return orders

    def update_connector_output(self, connector_output: KVConnectorOutput) -> None:
        self._loads.loaded(connector_output.finished_recving or ())

    def request_finished(
        self, request: Request, block_ids: list[int]
    ) -> tuple[bool, dict[str, Any] | None]:
        return self.request_finished_all_groups(request, (block_ids,))

    def request_finished_all_groups(
        self, request: Request, block_ids: tuple[list[int], ...]
    ) -> tuple[bool, dict[str, Any] | None]:
        self._loads.finished(request.request_id, self._orders)
        if not asks(request, "do_remote_decode"):
            return False, None
        return self._offers.finished(request, block_ids, self._orders)

    # In each worker.

    @property
    def supports_transfer_polling(self) -> bool:
        return True

    def register_kv_caches(self, kv_caches: dict[str, torch.Tensor]) -> None:
        self.shutdown()
        self._worker = WorkerSide(
            self._vllm_config, self._settings, self._kv_cache_config, kv_caches
        )

    def get_handshake_metadata(self) -> RankAddress | None:
        return self._worker.address

    def bind_connector_metadata(self, connector_metadata: Orders) -> None:
        """Starts the step's sessions before its forward pass, so that they overlap it."""
        super().bind_connector_metadata(connector_metadata)
        self._worker.begin_step(connector_metadata)

    def save_kv_layer(
        self, layer_name: str, kv_layer: torch.Tensor, attn_metadata: Any, **kwargs: Any
    ) -> None:
        self._worker.streams.layer_computed(layer_name)

    def wait_for_save(self) -> None:
        """The step's last write is queued by now, a drafter's included. This does not wait."""
        self._worker.end_step()

    def get_transfer_results(self, finished_req_ids: set[str]) -> KVConnectorTransferResults:
        return self._worker.collect()

    def get_block_ids_with_load_errors(self) -> set[int]:
        return self._worker.take_invalid_blocks()

    def get_kv_connector_stats(self) -> KvferryStats | None:
        return self._worker.take_stats() if hasattr(self, "_worker") else None

    def shutdown(self) -> None:
        if hasattr(self, "_worker"):
            self._worker.close()

    # No forward pass waits for a transfer, so these have nothing to do.

    def start_load_kv(self, forward_context: Any, **kwargs: Any) -> None: ...

    def wait_for_layer_load(self, layer_name: str) -> None: ...

    # In the API server.

    @classmethod
    def build_kv_connector_stats(cls, data: dict[str, Any] | None = None) -> KvferryStats:
        return KvferryStats(data or {})

    @classmethod
    def build_prom_metrics(
        cls,
        vllm_config: VllmConfig,
        metric_types: dict[Any, Any],
        labelnames: list[str],
        per_engine_labelvalues: dict[int, list[object]],
    ) -> KvferryMetrics:
        return KvferryMetrics(vllm_config, metric_types, labelnames, per_engine_labelvalues)
