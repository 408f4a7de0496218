"""Carries out the scheduler's orders, on one rank."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import kvferry
import torch
from vllm.config import VllmConfig
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorTransferResults
from vllm.logger import init_logger
from vllm.v1.kv_cache_interface import KVCacheConfig

from ..common import was_aborted
from .addresses import with_listen_address
from .cache import describe
from .messages import Orders, RankAddress, Transfer
from .place import Place
from .settings import Settings
from .stats import KvferryStats
from .streams import Streams

logger = init_logger("vllm.kvferry")


def record_event(device: torch.device) -> object:
    """Fires when the work that is queued now has run. On the host it has."""
    return torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None


class WorkerSide:
    def __init__(
        self,
        config: VllmConfig,
        settings: Settings,
        cache_config: KVCacheConfig,
        tensors: Mapping[str, torch.Tensor],
    ) -> None:
        parallel = config.parallel_config
        place = Place.of(config)
        self._is_spare = place.is_spare
        self._cache = describe(config, settings, cache_config, tensors, place)
        options = kvferry.options_for_rank(with_listen_address(settings.options), place.number)
        self._node = kvferry.Transceiver(self._cache.kv_cache, **options)
        self.address: RankAddress | None = None
        if place.listed_as is not None:
            self.address = RankAddress(
                place.pp_rank, place.listed_as, self._node.address, self._node.incarnation
            )
        logger.info("kvferry serves this rank's cache at %s", self._node.address)

        self._settings = settings
        self._device = tensors[self._cache.layers[0].name].device
        self._sessions: kvferry.SessionTable[str] = kvferry.SessionTable(self._node)
        # With micro-batches, a layer's hook runs when only some of the tokens are done.
        self.streams = Streams(self._sessions, self._cache, settings, not parallel.use_ubatching)
        self._writing: list[str] = []
        self._written: dict[str, object] = {}  # The event of each request's last write.
        # With several groups vLLM refuses block ids, and goes by the request alone.
        self._names_blocks = len(cache_config.kv_cache_groups) == 1
        self._receives: dict[str, Transfer] = {}
        self._results = KVConnectorTransferResults()
        self._invalid_blocks: set[int] = set()
        self._stats = KvferryStats()

    def __len__(self) -> int:
        """How many notes of requests it holds."""
        return len(self._sessions) + len(self.streams) + len(self._written) + len(self._receives)

    def begin_step(self, orders: Orders) -> None:
        # With a drafter, vLLM 0.31 tells only the last pipeline stage that a step has ended.
        self.end_step()
        if self._is_spare:
            # vLLM still waits for every worker's word.
            self._results.finished_sending.update(orders.sends, orders.stream_ends)
            orders = Orders(refusals=orders.refusals)
        self._start_offers(orders)
        self._start_loads(orders)
        for ticket, cause in orders.withdrawn:
            if self._node.address in ticket.peers:
                self._node.cancel(ticket.id, cause)
            else:
                self._node.cancel_remote_send(ticket.id, ticket.peers, cause)

    def end_step(self) -> None:
        """A send is ordered steps later. It waits for this event, and not for their work."""
        self.streams.end_step()
        if self._writing:
            self._written |= dict.fromkeys(self._writing, record_event(self._device))
            self._writing = []

    def collect(self) -> KVConnectorTransferResults:
        """vLLM acts once every rank has reported a request, and fails it if any did."""
        self._poll(0)
        results, self._results = self._results, KVConnectorTransferResults()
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
        """Gives decode time to fetch the caches that prefill has answered for."""
        if self._node.closed:
            return
        self.streams.close()
        for request_id in [*self._receives, *self.streams]:
            self._sessions.cancel(request_id, "the server is shutting down")
        try:
            if not self._node.drain(self._settings.drain_timeout):
                left = self._node.stats().live_sessions
                logger.warning("kvferry cancels %d sessions that outlasted drain_timeout", left)
        finally:
            self._node.close()

    def _start_offers(self, orders: Orders) -> None:
        for request_id, cause in orders.dropped.items():
            self._written.pop(request_id, None)
            self._sessions.cancel(request_id, cause)
            # This step may reuse the blocks. The wait is only for local copies.
            while not self.streams.forget_if_ended(request_id):
                self._poll(None)
        for request_id, send in orders.sends.items():
            self._sessions.send(
                request_id,
                send.ticket,
                self._cache.in_order(send.blocks),
                timeout=self._settings.lease,
                bytes_per_second=self._settings.bytes_per_second,
                ready=self._written.pop(request_id, None),
            )
        for request_id, whole in orders.stream_ends.items():
            if self.streams.finish(request_id, whole, self._written.pop(request_id, None)):
                self._results.finished_sending.add(request_id)
        self.streams.begin_step(orders.chunks)
        self._writing = orders.writing

    def _start_loads(self, orders: Orders) -> None:
        """On a GPU, each receive first waits for what is queued on the current stream."""
        for request_id, ticket in orders.expected.items():
            self._sessions.expect(request_id, ticket, lease=self._settings.lease)
        for request_id, receive in orders.receives.items():
            self._sessions.receive(request_id, receive.ticket, self._cache.in_order(receive.blocks))
            self._receives[request_id] = receive
        for request_id, ticket in orders.declines.items():
            self._sessions.decline(request_id, ticket)
        for request_id, cause in orders.refusals.items():
            self._sessions.fail(request_id, "receive", cause)
        for request_id in orders.cancels:
            self._sessions.cancel(request_id, "decode has aborted the request, or needs no cache")

    def _poll(self, timeout: float | None) -> None:
        for done in self._sessions.poll(timeout):
            result = done.result
            if done.kind == "receive":
                result = self._received(done.request, result)
            elif done.kind == "send" and not self.streams.note_outcome(done.request):
                self._results.finished_sending.add(done.request)
            self._stats.record(done.kind, result)
            if not result.ok and not was_aborted(result):  # A client's abort is routine.
                logger.warning(
                    "kvferry's %s for %r failed: %s: %s",
                    *(done.kind, done.request, result.code, result.message),
                )

    def _received(self, request_id: str, result: kvferry.Result) -> kvferry.Result:
        receive = self._receives.pop(request_id, None)
        if receive is not None and result.ok and result.aux != receive.proof.encode():
            cause = "prefill computed other tokens, media, adapter or cache_salt under this id"
            result = dataclasses.replace(result, code=kvferry.Code.MISMATCH, message=cause)
        self._results.finished_recving.add(request_id)
        if not result.ok:
            self._results.failed_recving.add(request_id)
            if receive is not None and self._names_blocks:
                self._invalid_blocks.update(receive.block_ids()[0])
        return result
