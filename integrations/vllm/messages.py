"""What passes between vLLM's scheduler, its workers and its router."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, cast

import kvferry
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorHandshakeMetadata,
    KVConnectorMetadata,
)


@dataclasses.dataclass
class RankAddress(KVConnectorHandshakeMetadata):
    """From each worker to the scheduler, at start."""

    pp_rank: int
    tp_rank: int
    address: str
    incarnation: int = 0


@dataclasses.dataclass
class Transfer:
    ticket: kvferry.Ticket
    blocks: dict[int, kvferry.Blocks]  # By the number of vLLM's cache group.

    def block_ids(self) -> list[list[int]]:
        return [cast(list[int], blocks.ids) for blocks in self.blocks.values()]


@dataclasses.dataclass
class Orders(KVConnectorMetadata):
    """From the scheduler to every worker, each step. The keys are request ids."""

    sends: dict[str, Transfer] = dataclasses.field(default_factory=dict)
    receives: dict[str, Transfer] = dataclasses.field(default_factory=dict)
    declines: dict[str, kvferry.Ticket] = dataclasses.field(default_factory=dict)
    refusals: dict[str, str] = dataclasses.field(default_factory=dict)  # With the cause.
    cancels: list[str] = dataclasses.field(default_factory=list)


def to_params(offer: Transfer, engine_id: str) -> dict[str, Any]:
    """Prefill's `kv_transfer_params`. Routers look for the NIXL connector's keys."""
    host, _, port = offer.ticket.peers[0].rpartition(":")
    return {
        "do_remote_prefill": True,
        "do_remote_decode": False,
        "remote_engine_id": engine_id,
        "remote_request_id": offer.ticket.id,
        "remote_block_ids": offer.block_ids(),
        "remote_host": host.strip("[]"),
        "remote_port": int(port),
        "remote_num_tokens": offer.ticket.tokens,
        "kvferry_peers": list(offer.ticket.peers),
        "kvferry_first_tokens": list(offer.ticket.first_tokens),
        "kvferry_incarnations": list(offer.ticket.incarnations),
    }


def from_params(params: Mapping[str, object]) -> kvferry.Ticket:
    """Raises `kvferry.Error` for anything but what `to_params` makes."""
    keys = ("remote_request_id", "kvferry_peers", "remote_num_tokens", "kvferry_first_tokens")
    if missing := [key for key in keys if params.get(key) is None]:
        raise kvferry.Error(f"{', '.join(missing)} must come from a prefill that uses kvferry")
    id, peers, tokens, first_tokens = (params[key] for key in keys)
    incarnations = params.get("kvferry_incarnations")  # The first release gives none.
    return kvferry.Ticket.checked(
        id, peers, tokens, first_tokens, () if incarnations is None else incarnations
    )
