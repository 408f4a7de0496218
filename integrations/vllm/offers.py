"""Decides, in prefill's scheduler, what each request offers and when."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import kvferry
from vllm.config import VllmConfig
from vllm.logger import init_logger
from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.request import Request, RequestStatus

from . import request_facts as facts
from .block_lists import BlockLists
from .messages import Chunk, Orders, RankAddress, Transfer
from .params import proof_of, stream_ticket, to_params
from .place import listed_ranks
from .settings import unsupported

logger = init_logger("vllm.kvferry")

_Params: TypeAlias = dict[str, Any]
_REMEMBERED_ANSWERS = 1024
_COMPLETED = (RequestStatus.FINISHED_LENGTH_CAPPED, RequestStatus.FINISHED_STOPPED)


@dataclasses.dataclass
class _Offer:
    request: Request
    tokens: int
    context: str
    stream: kvferry.Ticket | None
    computed: int = 0  # Tokens in the steps that have been scheduled.
    streamed: int = 0


class Offers:
    def __init__(self, config: VllmConfig, cache: KVCacheManager, streaming: bool) -> None:
        self._config = config
        self._cache = cache
        self._lists = BlockLists(cache)
        self._streaming = streaming
        self._peers: list[str] = []
        self._incarnations: list[int] = []
        self._offers: dict[str, _Offer] = {}
        # Of prompts with several samples. The first sample offers, but vLLM answers with the
        # params of the last to end, which may not even have arrived by then.
        self._answers: collections.OrderedDict[str, _Params | None] = collections.OrderedDict()

    def __len__(self) -> int:
        return len(self._offers)

    def set_ranks(self, ranks: Mapping[tuple[int, int], RankAddress]) -> None:
        placed = all(place == (rank.pp_rank, rank.tp_rank) for place, rank in ranks.items())
        if not placed or len(ranks) != listed_ranks(self._config.parallel_config):
            raise unsupported(f"this executor, whose workers are {dict(ranks)}")
        self._peers = [ranks[place].address for place in sorted(ranks)]
        self._incarnations = [ranks[place].incarnation for place in sorted(ranks)]

    def add(self, request: Request, orders: Orders) -> None:
        parent = facts.parent_of(request.request_id)
        if facts.is_later_sample(request.request_id) and parent in self._answers:
            return
        if parent != request.request_id:
            self._answers[parent] = None
            if len(self._answers) > _REMEMBERED_ANSWERS:
                self._answers.popitem(last=False)
        tokens = facts.tokens_to_move(request, self._config)
        if tokens <= 0:
            return
        stream = None
        if self._streaming:
            name = facts.routed_name(request.request_id)
            stream = stream_ticket(name, self._peers, tokens, self._incarnations)
        if not self._config.kv_transfer_config.is_kv_producer:
            logger.warning_once("kvferry offers no cache here, since kv_role is kv_consumer")
        elif self._lists.keeps_every_token or self._stop_at(request, tokens):
            self._offers[request.request_id] = _Offer(
                request, tokens, facts.context_of(request), stream
            )
            return
        if stream is not None:
            orders.withdrawn.append((stream, "prefill cannot offer this request's cache"))

    def scheduled(self, step: SchedulerOutput, orders: Orders) -> None:
        if not self._offers:
            return
        for request_id in step.preempted_req_ids or ():
            self._wind_back(request_id, orders)
        for request_id, count in step.num_scheduled_tokens.items():
            offer = self._offers.get(request_id)
            # As when another connector's load has failed.
            if offer is not None and offer.request.num_computed_tokens < offer.computed:
                self._wind_back(request_id, orders)
            offer = self._offers.get(request_id)
            if offer is None or offer.computed >= offer.request.num_prompt_tokens:
                continue
            prompt_tokens = offer.request.num_prompt_tokens
            offer.computed = min(offer.request.num_computed_tokens + count, prompt_tokens)
            orders.writing.append(request_id)
            if offer.stream is not None:
                orders.chunks[request_id] = self._next_chunk(offer, offer.stream)

    def finished(
        self, request: Request, block_ids: Sequence[list[int]], orders: Orders
    ) -> tuple[bool, _Params | None]:
        """Says whether the blocks must outlive the request, and what to tell the router."""
        parent = facts.parent_of(request.request_id)
        offer = self._offers.get(request.request_id)
        if offer is None:
            return False, self._answers.get(parent)

        computed, tokens = request.num_computed_tokens, offer.tokens
        intact = computed >= tokens if self._lists.keeps_every_token else computed == tokens
        if not intact or request.status not in _COMPLETED:
            self._drop(offer, "prefill has aborted the request", orders)
            return False, None
        del self._offers[request.request_id]
        blocks, prompt = self._lists.held(block_ids, tokens), request.all_token_ids[:tokens]
        if offer.stream is not None:
            transfer = Transfer(offer.stream, blocks, proof_of(prompt, offer.context))
            orders.stream_ends[request.request_id] = transfer
        else:
            ticket = kvferry.Ticket.issue(
                self._peers, prompt, context=offer.context, incarnations=self._incarnations
            )
            transfer = orders.sends[request.request_id] = Transfer(ticket, blocks)
        params = to_params(transfer, self._config.kv_transfer_config.engine_id)
        if parent in self._answers:
            self._answers[parent] = params
        return True, params

    def _next_chunk(self, offer: _Offer, ticket: kvferry.Ticket) -> Chunk:
        end = offer.tokens
        if offer.computed < offer.request.num_prompt_tokens:
            # A drafter's cache of a token depends on those after it.
            end = min(end, offer.computed - self._config.num_prefill_lookahead_tokens)
        tokens = range(offer.streamed, max(end, offer.streamed))
        offer.streamed = tokens.stop
        block_ids = self._cache.get_block_ids(offer.request.request_id)
        return Chunk(ticket, tokens, self._lists.of_chunk(block_ids, tokens))

    def _wind_back(self, request_id: str, orders: Orders) -> None:
        """What a stream has offered of the request's blocks is no longer in them."""
        offer = self._offers.get(request_id)
        if offer is not None and offer.stream is not None and offer.computed:
            logger.warning("kvferry's stream for %r is lost: prefill preempted it", request_id)
            self._drop(offer, "prefill has preempted the request", orders)
        elif offer is not None:
            offer.computed = 0

    def _drop(self, offer: _Offer, cause: str, orders: Orders) -> None:
        del self._offers[offer.request.request_id]
        orders.dropped[offer.request.request_id] = cause
        if offer.stream is not None and not offer.computed:
            orders.withdrawn.append((offer.stream, cause))

    def _stop_at(self, request: Request, tokens: int) -> bool:
        """Shortens the prompt if it can, since a window or a state cannot be wound back."""
        spans = [feature.mm_position for feature in request.mm_features or ()]
        if (
            request.prompt_embeds is not None
            or facts.computes_whole_prompt(request)
            or any(span.offset + span.length > tokens for span in spans)
        ):
            return False
        # The samples of one prompt may share the list.
        request.prompt_token_ids = request.prompt_token_ids[:tokens]
        del request._all_token_ids[tokens:]
        request.num_prompt_tokens = tokens
        request.max_tokens = 1
        lookahead = getattr(self._config, "num_hash_lookahead_tokens", 0)
        hashed = max(0, tokens - lookahead) // self._cache.block_pool.hash_block_size
        del request.block_hashes[hashed:]
        return True
