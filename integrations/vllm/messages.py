"""What passes between vLLM's scheduler and its workers."""

from __future__ import annotations

import dataclasses
from typing import TypeAlias, cast

import kvferry
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorHandshakeMetadata,
    KVConnectorMetadata,
)

# By the number of vLLM's cache group.
BlocksByGroup: TypeAlias = dict[int, kvferry.Blocks]


@dataclasses.dataclass
class RankAddress(KVConnectorHandshakeMetadata):
    """From each worker to the scheduler, at start."""

    pp_rank: int
    tp_rank: int  # It counts on through the PCP ranks, if they hold shards.
    address: str
    incarnation: int = 0


@dataclasses.dataclass
class Transfer:
    ticket: kvferry.Ticket
    blocks: BlocksByGroup
    # A streamed cache's id says nothing of its prompt, so this digest goes with it as aux.
    proof: str = ""

    def block_ids(self) -> list[list[int]]:
        return [cast(list[int], blocks.ids) for blocks in self.blocks.values()]


@dataclasses.dataclass
class Chunk:
    """The tokens of a streamed request that are complete once this step has run."""

    ticket: kvferry.Ticket
    tokens: range
    blocks: BlocksByGroup  # Only of the groups that keep every token.


@dataclasses.dataclass
class Orders(KVConnectorMetadata):
    """From the scheduler to every worker, each step. The keys are request ids."""

    # On prefill. This step writes what these will later offer.
    writing: list[str] = dataclasses.field(default_factory=list)
    sends: dict[str, Transfer] = dataclasses.field(default_factory=dict)
    chunks: dict[str, Chunk] = dataclasses.field(default_factory=dict)
    stream_ends: dict[str, Transfer] = dataclasses.field(default_factory=dict)
    # Requests that will offer nothing after all, with the cause. Their blocks may be reused.
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)
    # On decode.
    expected: dict[str, kvferry.Ticket] = dataclasses.field(default_factory=dict)
    receives: dict[str, Transfer] = dataclasses.field(default_factory=dict)
    declines: dict[str, kvferry.Ticket] = dataclasses.field(default_factory=dict)
    refusals: dict[str, str] = dataclasses.field(default_factory=dict)  # With the cause.
    cancels: list[str] = dataclasses.field(default_factory=list)
    # Streams that the other side may wait for, and that have no session here. With the cause.
    withdrawn: list[tuple[kvferry.Ticket, str]] = dataclasses.field(default_factory=list)
