"""kvferry: a write under a standing grant, or for the trace a session on each rank."""

from __future__ import annotations

import math

import kvferry
import numpy as np

from ..workloads import DECODE_RANKS, HEADS, PREFILL_RANKS, HeadSplit, Request, Transfer
from . import Endpoint, Side


def version() -> str:
    return str(kvferry.version())


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    return _Sessions(side, options, cache) if cache else _Writes(side, options)


def _succeed(op: kvferry.Op) -> None:
    result = op.wait()
    if not result.ok:
        raise RuntimeError(result.message)


class _Writes(Endpoint):
    def __init__(self, side: Side, options: dict[str, str]) -> None:
        super().__init__(side)
        self._prepares = options.get("lists") == "prepared"
        self._agent = kvferry.Agent(backend=options["backend"])
        self._region = self._agent.register(side.pool.bytes)
        self._grant = self._agent.grant(self._region)
        ours = self._agent.info, self._region.id, self._grant.token
        info, self._their_region, self._token = side.exchange(ours)
        self._peer = self._agent.add_peer(info)

    def prepare(self, transfer: Transfer) -> None:
        self._ops = []
        if not self.side.sends:
            self._ops = [self._grant.expect() for _ in range(transfer.concurrent)]
            return
        source = self._region.spans(transfer.source, transfer.length)
        landing = kvferry.spans(self._their_region, transfer.destination, transfer.length)
        self._lists = list(
            zip(*(np.split(it, transfer.concurrent) for it in (source, landing)), strict=True)
        )
        if self._prepares:
            self._lists = [(self._agent.prepare(source), self._peer.prepare(landing))]

    def move(self) -> None:
        if self.side.sends:
            for source, landing in self._lists:
                self._ops.append(self._peer.write(self._token, source, landing, notice=b"landed"))
        for op in self._ops:
            _succeed(op)
            if len(self._ops) > 1:
                self.note_arrival()

    def release(self) -> None:
        self._ops.clear()


class _Sessions(Endpoint):
    def __init__(self, side: Side, options: dict[str, str], cache: HeadSplit) -> None:
        super().__init__(side)
        self.leads = not side.sends
        ranks = PREFILL_RANKS if side.sends else DECODE_RANKS
        shape = cache.shape(ranks)
        self._nodes = [
            kvferry.Transceiver(
                kvferry.KvCache(
                    layers,
                    "layer kv block token head dim",
                    tp_rank=rank,
                    tp_size=ranks,
                    total_heads=HEADS,
                ),
                **options,
            )
            for rank, layers in enumerate(side.pool.bytes[: math.prod(shape)].reshape(shape))
        ]
        self._peers = side.exchange([node.address for node in self._nodes])
        self._count = 0

    def prepare(self, transfer: Transfer) -> None:
        assert isinstance(transfer, Request)
        self._request = transfer
        self._count += 1

    def move(self) -> None:
        name, request = f"request-{self._count}", self._request
        self._sessions = [
            node.send(name, request.source_blocks, request.tokens)
            if self.side.sends
            else node.receive(name, self._peers, request.destination_blocks, request.tokens)
            for node in self._nodes
        ]
        for session in self._sessions:
            _succeed(session)

    def release(self) -> None:
        self._sessions.clear()
