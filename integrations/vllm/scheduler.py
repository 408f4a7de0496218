"""Decides, in vLLM's scheduler, what each request sends or receives."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import kvferry
import torch
from vllm.config import VllmConfig
from vllm.logger import init_logger
from vllm.v1.core.kv_cache_manager import KVCacheBlocks, KVCacheManager
from vllm.v1.request import Request, RequestStatus

from .block_lists import BlockLists
from .messages import Orders, RankAddress, Transfer, from_params, to_params
from .settings import unsupported

logger = init_logger("vllm.kvferry")

_REMEMBERED_TICKETS = 16384
_COMPLETED = (RequestStatus.FINISHED_LENGTH_CAPPED, RequestStatus.FINISHED_STOPPED)


def _asks(request: Request, flag: str) -> bool:
    params = request.kv_transfer_params
    return isinstance(params, Mapping) and bool(params.get(flag))


def _context(request: Request) -> str:
    """What the cache depends on, or is private to, besides the token ids."""
    adapter = request.lora_request.lora_name if request.lora_request else None
    media = [(item.identifier, item.mm_position.offset) for item in request.mm_features or ()]
    embeddings = None
    if request.prompt_embeds is not None:
        raw = request.prompt_embeds.cpu().contiguous().view(torch.uint8)
        embeddings = hashlib.sha256(raw.numpy()).hexdigest()
    return repr((adapter, request.cache_salt, media, embeddings))


def _is_later_sample(request_id: str) -> bool:
    """A prompt's samples may go to several data-parallel engines, so only the first
    one uses the ticket. vLLM puts each one's number before its id."""
    return re.match(r"[1-9]\d*_", request_id) is not None


def _computes_whole_prompt(request: Request) -> bool:
    """As for prompt logprobs. vLLM then ignores what a connector has."""
    if hasattr(request, "skip_reading_external_kv"):
        return bool(request.skip_reading_external_kv)
    return bool(request.skip_reading_prefix_cache)


@dataclasses.dataclass
class _Load:
    """A request that came to decode with a ticket, and has not been given blocks."""

    ticket: kvferry.Ticket
    # If not, the request is computed here. It declines the ticket only when it ends,
    # since each prompt of a batch carries the ticket of one of them.
    fits: bool
    cached: int = 0  # Tokens that decode has already.


class SchedulerSide:
    def __init__(self, config: VllmConfig, cache: KVCacheManager) -> None:
        self._config = config
        self._hash_block_size = cache.block_pool.hash_block_size
        self._lists = BlockLists(cache)
        # Decode computes the last token, for its logits, and any that a drafter reads ahead.
        self._left_to_decode = max(1, config.num_prefill_lookahead_tokens)
        self._ranks: list[RankAddress] = []
        self._orders = Orders()
        self._to_offer: dict[str, tuple[int, str]] = {}  # How many tokens, and their context.
        self._to_load: dict[str, _Load] = {}
        self._malformed: dict[str, str] = {}  # Why.
        self._loading: set[str] = set()
        # A ticket serves once, but the samples of one prompt all carry it.
        self._takers: collections.OrderedDict[str, str] = collections.OrderedDict()

    def set_ranks(self, ranks: Mapping[tuple[int, int], RankAddress]) -> None:
        placed = all(place == (rank.pp_rank, rank.tp_rank) for place, rank in ranks.items())
        parallel = self._config.parallel_config
        if not placed or len(ranks) != (
            parallel.tensor_parallel_size * parallel.pipeline_parallel_size
        ):
            raise unsupported(f"this executor, whose workers are {dict(ranks)}")
        self._ranks = [ranks[place] for place in sorted(ranks)]

    def add(self, request: Request) -> None:
        if _asks(request, "do_remote_decode"):
            self._plan_offer(request)
        if _asks(request, "do_remote_prefill"):
            self._plan_load(request)

    def tokens_to_load(self, request: Request, cached: int) -> int | None:
        """None means to ask again later."""
        if request.request_id in self._malformed and not _computes_whole_prompt(request):
            # vLLM lets a connector fail a request only by failing its load.
            return 1
        load = self._to_load.get(request.request_id)
        if load is None or not load.fits:
            return 0
        taker = self._takers.get(load.ticket.id)
        if taker is not None or _is_later_sample(request.request_id):
            # What the taker loads will be in the prefix cache.
            return None if taker in self._loading else 0
        load.cached = cached
        return max(0, load.ticket.tokens - cached)

    def allocated(self, request: Request, blocks: KVCacheBlocks, external: int) -> None:
        request_id = request.request_id
        cause = self._malformed.pop(request_id, None)
        if cause is not None and external:
            self._orders.refusals[request_id] = cause
        load = self._to_load.get(request_id)
        if load is None or not load.fits:
            return
        del self._to_load[request_id]
        if not external:
            self._decline(request_id, load.ticket)
        elif self._take(request_id, load.ticket):
            lists = self._lists.wanted(request_id, blocks.get_block_ids(), load.ticket, load.cached)
            self._orders.receives[request_id] = Transfer(load.ticket, lists)
            self._loading.add(request_id)

    def loaded(self, request_ids: Iterable[str]) -> None:
        self._loading.difference_update(request_ids)

    def finished(
        self, request: Request, block_ids: Sequence[list[int]]
    ) -> tuple[bool, dict[str, Any] | None]:
        """Says whether the blocks must outlive the request, and what to tell the router."""
        request_id = request.request_id
        self._malformed.pop(request_id, None)
        if load := self._to_load.pop(request_id, None):
            self._decline(request_id, load.ticket)
        if request_id in self._loading:
            # vLLM keeps these blocks until every worker has reported the receive.
            self._orders.cancels.append(request_id)

        tokens, context = self._to_offer.pop(request_id, (0, ""))
        computed = request.num_computed_tokens
        intact = computed >= tokens if self._lists.keeps_every_token else computed == tokens
        if not tokens or not intact or request.status not in _COMPLETED:
            return False, None
        blocks = self._lists.held(block_ids, tokens)
        ticket = kvferry.Ticket.issue(
            [rank.address for rank in self._ranks],
            request.all_token_ids[:tokens],
            context=context,
            first_tokens=[held.first_token or 0 for held in blocks.values()],
            incarnations=[rank.incarnation for rank in self._ranks],
        )
        offer = self._orders.sends[request_id] = Transfer(ticket, blocks)
        return True, to_params(offer, self._config.kv_transfer_config.engine_id)

    def take_orders(self) -> Orders:
        orders, self._orders = self._orders, Orders()
        return orders

    def _plan_offer(self, request: Request) -> None:
        if not self._config.kv_transfer_config.is_kv_producer:
            logger.warning_once("kvferry offers no cache here, since kv_role is kv_consumer")
            return
        tokens = request.num_prompt_tokens - self._left_to_decode
        if tokens > 0 and (self._lists.keeps_every_token or self._stop_at(request, tokens)):
            self._to_offer[request.request_id] = tokens, _context(request)

    def _stop_at(self, request: Request, tokens: int) -> bool:
        """Shortens the prompt if it can, since a window or a state cannot be wound back."""
        spans = [feature.mm_position for feature in request.mm_features or ()]
        if (
            request.prompt_embeds is not None
            or _computes_whole_prompt(request)
            or any(span.offset + span.length > tokens for span in spans)
        ):
            return False
        # The samples of one prompt may share the list.
        request.prompt_token_ids = request.prompt_token_ids[:tokens]
        del request._all_token_ids[tokens:]
        request.num_prompt_tokens = tokens
        request.max_tokens = 1
        lookahead = getattr(self._config, "num_hash_lookahead_tokens", 0)
        del request.block_hashes[max(0, tokens - lookahead) // self._hash_block_size :]
        return True

    def _plan_load(self, request: Request) -> None:
        request_id = request.request_id
        try:
            ticket = from_params(request.kv_transfer_params)
        except kvferry.Error as error:
            self._malformed[request_id] = f"bad kv_transfer_params: {error.message}"
            return
        if len(ticket.first_tokens) != len(self._lists):
            self._malformed[request_id] = (
                f"prefill has {len(ticket.first_tokens)} cache groups, "
                f"and decode has {len(self._lists)}"
            )
        elif not self._config.kv_transfer_config.is_kv_consumer:
            logger.warning_once("kvferry loads no cache here, since kv_role is kv_producer")
        elif not _computes_whole_prompt(request):
            fits = ticket.covers(request.all_token_ids[:-1], context=_context(request))
            if not fits and not request.abort_immediately:
                logger.warning("kvferry's ticket for %r is for another prompt", request_id)
            self._to_load[request_id] = _Load(ticket, fits)
            return
        self._decline(request_id, ticket)

    def _take(self, request_id: str, ticket: kvferry.Ticket) -> bool:
        if ticket.id in self._takers or _is_later_sample(request_id):
            return False
        self._takers[ticket.id] = request_id
        if len(self._takers) > _REMEMBERED_TICKETS:
            self._takers.popitem(last=False)
        return True

    def _decline(self, request_id: str, ticket: kvferry.Ticket) -> None:
        if self._take(request_id, ticket):
            self._orders.declines[request_id] = ticket
