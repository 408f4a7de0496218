"""Carries out the scheduler's orders, on one rank."""

from __future__ import annotations

from collections.abc import Mapping

import kvferry
import torch
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorTransferResults
from vllm.logger import init_logger
from vllm.v1.kv_cache_interface import KVCacheConfig

from .cache import describe
from .messages import Orders, RankAddress, Transfer
from .settings import Settings
from .stats import KvferryStats

logger = init_logger("vllm.kvferry")


class WorkerSide:
    def __init__(
        self,
        config: VllmConfig,
        settings: Settings,
        cache_config: KVCacheConfig,
        tensors: Mapping[str, torch.Tensor],
    ) -> None:
        parallel = config.parallel_config
        ranks = parallel.tensor_parallel_size * parallel.pipeline_parallel_size
        rank = parallel.rank % ranks
        pp_rank, tp_rank = divmod(rank, parallel.tensor_parallel_size)
        cache, self._group_numbers = describe(config, cache_config, tensors, pp_rank, tp_rank)
        options = kvferry.options_for_rank(
            settings.options, parallel.data_parallel_index * ranks + rank
        )
        self._node = kvferry.Transceiver(cache, **options)
        self.address = RankAddress(pp_rank, tp_rank, self._node.address, self._node.incarnation)
        logger.info("kvferry serves this rank's cache at %s", self._node.address)

        self._settings = settings
        self._sessions: kvferry.SessionTable[str] = kvferry.SessionTable(self._node)
        # With several groups vLLM refuses block ids, and goes by the request alone.
        self._names_blocks = len(cache_config.kv_cache_groups) == 1
        self._destinations: dict[str, list[int]] = {}
        self._invalid_blocks: set[int] = set()
        self._stats = KvferryStats()

    def start(self, orders: Orders) -> None:
        """On a GPU, each session first waits for what is queued on the current stream."""
        for request_id, send in orders.sends.items():
            self._sessions.send(
                request_id,
                send.ticket,
                self._blocks(send),
                timeout=self._settings.lease,
                bytes_per_second=self._settings.bytes_per_second,
            )
        for request_id, receive in orders.receives.items():
            self._sessions.receive(request_id, receive.ticket, self._blocks(receive))
            if self._names_blocks:
                self._destinations[request_id] = receive.block_ids()[0]
        for request_id, ticket in orders.declines.items():
            self._sessions.decline(request_id, ticket)
        for request_id, cause in orders.refusals.items():
            self._sessions.fail(request_id, "receive", cause)
        for request_id in orders.cancels:
            self._sessions.cancel(request_id, "decode has aborted the request")

    def collect(self) -> KVConnectorTransferResults:
        """vLLM acts once every rank has reported a request, and fails it if any did."""
        results = KVConnectorTransferResults()
        for done in self._sessions.poll():
            self._stats.record(done.kind, done.result)
            # A client's abort is routine. A cancel that is retryable is a rank's shutdown.
            aborted = done.result.code == kvferry.Code.CANCELLED and not done.result.retryable
            if not done.result.ok and not aborted:
                logger.warning(
                    "kvferry's %s for %r failed: %s: %s",
                    *(done.kind, done.request, done.result.code, done.result.message),
                )
            if done.kind == "send":
                results.finished_sending.add(done.request)
            elif done.kind == "receive":
                results.finished_recving.add(done.request)
                destination = self._destinations.pop(done.request, [])
                if not done.result.ok:
                    results.failed_recving.add(done.request)
                    self._invalid_blocks.update(destination)
        return results

    def take_invalid_blocks(self) -> set[int]:
        blocks, self._invalid_blocks = self._invalid_blocks, set()
        return blocks

    def take_stats(self) -> KvferryStats | None:
        if self._stats.is_empty():
            return None
        stats, self._stats = self._stats, KvferryStats()
        return stats

    def close(self) -> None:
        self._node.close()

    def _blocks(self, transfer: Transfer) -> list[kvferry.Blocks]:
        return [transfer.blocks[number] for number in self._group_numbers]
