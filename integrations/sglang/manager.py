"""One rank's transceiver, and its part in SGLang's bootstrap."""

from __future__ import annotations

import dataclasses
import logging
from typing import Any

import kvferry
import requests
from sglang.srt.disaggregation.base.conn import KVArgs, KVPoll
from sglang.srt.disaggregation.common.conn import CommonKVManager, PrefillServerInfo
from sglang.srt.disaggregation.mode import DisaggregationMode
from sglang.srt.environ import envs
from sglang.srt.mem_cache.static_kv_storage import kv_storage_of
from sglang.srt.runtime_context import get_model, get_parallel, get_serving
from sglang.srt.utils.network import get_local_ip_auto

from .. import common
from .cache import Model, Pools
from .first_token import FirstTokenRows
from .plugin import NAME, queue_under_construction
from .sessions import Sessions
from .settings import check_server, is_set, lease_seconds, unsupported

logger = logging.getLogger("sglang.kvferry")

_BOOTSTRAP_SECONDS = 5


def _model(scheduler: Any) -> Model:
    config = scheduler.model_config
    storage = kv_storage_of(scheduler.req_to_token_pool, scheduler.token_to_kv_pool_allocator)
    modules = scheduler.tp_worker.model_runner.model.modules()
    parallel = get_parallel()
    return Model(
        tp_size=parallel.attn_tp_size,
        heads=config.get_total_num_kv_heads(),
        window_heads=config.get_swa_num_kv_heads(1),
        window=max(storage.retained_window_lengths().values(), default=None),
        is_mamba2=any(type(module).__name__ == "MambaMixer2" for module in modules),
        tp_rank=parallel.attn_tp_rank,
        dcp_size=parallel.attn_dcp_size,
        cp_rank=parallel.attn_cp_rank,
        cp_size=parallel.attn_cp_size,
    )


def _weights_digest(config: Any) -> str | None:
    where = config.model_path, config.revision, get_model().download_dir
    try:
        return common.model_digest(*where, config.hf_text_config)
    except kvferry.Error as error:
        logger.warning("kvferry compares models only by their served names: %s", error.message)
        return None


def _open(pools: Pools, args: KVArgs, scheduler: Any) -> kvferry.Transceiver:
    parallel = get_parallel()
    checked = not is_set("KVFERRY_ANY_WEIGHTS")
    cache = pools.kv_cache(
        pp_rank=args.pp_rank,
        pp_size=parallel.pp_size,
        fingerprint=ascii(get_serving().served_model_name)[-256:] if checked else None,
        weights_digest=_weights_digest(scheduler.model_config) if checked else None,
    )
    stage = (args.system_dp_rank or 0) * (parallel.dp_size > 1) * parallel.pp_size + args.pp_rank
    rank = stage * parallel.tp_size + parallel.tp_rank
    options = common.listening_on(get_local_ip_auto(), {}, logger)
    return kvferry.Transceiver(cache, **kvferry.options_for_rank(options, rank))


class KvferryManager(CommonKVManager):
    def __init__(
        self,
        args: KVArgs,
        disaggregation_mode: DisaggregationMode,
        server_args: Any,
        is_mla_backend: bool | None = False,
    ) -> None:
        queue = queue_under_construction.get()
        scheduler = queue.scheduler
        check_server(scheduler)
        self.lease = lease_seconds()
        state_pool = getattr(scheduler.req_to_token_pool, "mamba_pool", None)
        self.pools = Pools(args, queue.token_to_kv_pool, state_pool, _model(scheduler))
        allocated = scheduler.token_to_kv_pool_allocator.page_size
        if get_parallel().attn_dcp_size > 1 and allocated != self.pools.page_size:
            raise unsupported(
                f"--dcp-size with pages of {allocated} tokens, where its ranks' pages "
                f"make {self.pools.page_size}"
            )
        self.first_tokens = FirstTokenRows(args, queue.metadata_buffers.output_ids.device.type)
        self.node = _open(self.pools, args, scheduler)
        self.sessions = Sessions(self.node, self.lease)
        self.transfer_timeout: float = envs.SGLANG_DISAGGREGATION_WAITING_TIMEOUT.get()
        self._peers: dict[str, dict[int, tuple[str, ...]]] = {}
        logger.info("kvferry serves this rank's cache at %s", self.node.address)

        super().__init__(args, disaggregation_mode, server_args, is_mla_backend)
        self.server_socket.close()  # It is for SGLang's own control messages.
        self.is_dummy_cp_rank = False  # Decode asks every rank, and chooses among the replicas.
        if disaggregation_mode == DisaggregationMode.DECODE:
            self._start_heartbeat_checker_thread()

    def fail(self, room: int, reason: str) -> None:
        self.record_failure(room, reason)
        self.update_status(room, KVPoll.Failed)

    def register_to_bootstrap(self) -> None:
        """Decode finds the transceiver where it would have found SGLang's control socket."""
        self.local_ip, _, port = self.node.address.rpartition(":")
        self.rank_port = int(port)
        super().register_to_bootstrap()

    def try_ensure_parallel_info(self, bootstrap_addr: str) -> bool:
        """SGLang's own stops the server if prefill differs. kvferry fails just the request."""
        if bootstrap_addr in self.prefill_info_table:
            return True
        try:
            fields = _route(bootstrap_addr, -1, -1, -1, -1)
            known = fields.keys() & {it.name for it in dataclasses.fields(PrefillServerInfo)}
            info = PrefillServerInfo(**{name: fields[name] for name in known})
        except (requests.RequestException, AttributeError, TypeError, ValueError) as error:
            logger.error("prefill at %s has not described itself: %s", bootstrap_addr, error)
            return False
        self.prefill_info_table[bootstrap_addr] = info
        return True

    def prefill_ranks(self, address: str, info: PrefillServerInfo, dp_rank: int) -> tuple[str, ...]:
        """The address of each rank of one data-parallel group. Raises `kvferry.Error`."""
        if info.transfer_backend != NAME:
            self.forget_prefill(address)
            raise kvferry.Error(
                f"prefill at {address} has --disaggregation-transfer-backend "
                f"{info.transfer_backend}, and this server {NAME}",
                kvferry.Code.MISMATCH,
            )
        groups = self._peers.setdefault(address, {})
        if dp_rank not in groups:
            try:
                groups[dp_rank] = tuple(
                    "{rank_ip}:{rank_port}".format_map(_route(address, dp_rank, cp, tp, pp))
                    for pp in range(info.pp_size)
                    for cp in range(info.attn_cp_size)
                    for tp in range(info.attn_tp_size)
                )
            except (requests.RequestException, LookupError, TypeError) as error:
                self.forget_prefill(address)
                message = f"prefill at {address} has not listed its ranks: {error}"
                raise kvferry.Error(message, kvferry.Code.PEER_LOST) from None
        return groups[dp_rank]

    def forget_prefill(self, address: str) -> None:
        """It may come back in another shape, and on other ports."""
        with self.connection_lock:
            self._peers.pop(address, None)
            self.prefill_info_table.pop(address, None)

    def _handle_node_failure(self, failed_bootstrap_addr: str) -> None:
        self.forget_prefill(failed_bootstrap_addr)
        super()._handle_node_failure(failed_bootstrap_addr)

    def submit_prefill_recompute(self, kv_receiver: Any, payload: dict[str, Any]) -> None:
        request_id = kv_receiver.room.request_id_for_prefill(payload["rid"])
        super().submit_prefill_recompute(kv_receiver, payload | {"rid": request_id})


def _route(address: str, dp_rank: int, cp_rank: int, tp_rank: int, pp_rank: int) -> Any:
    ranks = {
        "prefill_dp_rank": dp_rank,
        "prefill_cp_rank": cp_rank,
        "target_tp_rank": tp_rank,
        "target_pp_rank": pp_rank,
    }
    answer = requests.get(f"http://{address}/route", ranks, timeout=_BOOTSTRAP_SECONDS)
    answer.raise_for_status()
    return answer.json()
