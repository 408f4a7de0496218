"""kvferry: a write under a standing grant, or for the trace a session on each rank."""

from __future__ import annotations

import math

import kvferry
import numpy as np

from ..workloads import (
    BLOCK_TOKENS,
    DECODE_RANKS,
    HEADS,
    MODEL_SPAN,
    PREFILL_RANKS,
    HeadSplit,
    Request,
    Transfer,
)
from . import Endpoint, Side


def version() -> str:
    return str(kvferry.version())


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    if options.get("into") == "fp8":
        return _IntoFp8(side, options)
    return _Sessions(side, options, cache) if cache else _Writes(side, options)


def _succeed(op: kvferry.Op) -> None:
    result = op.wait()
    if not result.ok:
        raise RuntimeError(result.message)


class _Writes(Endpoint):
    def __init__(self, side: Side, options: dict[str, str]) -> None:
        super().__init__(side)
        self._prepares = options.get("lists") == "prepared"
        self._agent = kvferry.Agent(backend=options["backend"], compress=options.get("compress"))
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
            order = np.arange(len(source), dtype=np.uint64)
            self._lists = [(self._agent.prepare(source)[order], self._peer.prepare(landing)[order])]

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


class _IntoFp8(Endpoint):
    """A session whose blocks are the spans."""

    narrows = True

    def __init__(self, side: Side, options: dict[str, str]) -> None:
        super().__init__(side)
        self.leads = not side.sends
        spans = side.pool.bytes.reshape(-1, MODEL_SPAN)
        blocks = spans.view(np.uint16) if side.sends else spans[:, : MODEL_SPAN // 2]
        cache = kvferry.KvCache(
            [blocks.reshape(len(spans), BLOCK_TOKENS, -1)],
            "block token dim",
            element_type="bfloat16" if side.sends else "float8_e4m3fn",
            convert=True,
        )
        self._node = kvferry.Transceiver(cache, backend=options["backend"])
        self._peer = side.exchange(self._node.address)
        self._count = 0

    def prepare(self, transfer: Transfer) -> None:
        self._blocks = self.side.offsets(transfer)[0] // MODEL_SPAN
        self._count += 1

    def move(self) -> None:
        name, tokens = f"request-{self._count}", len(self._blocks) * BLOCK_TOKENS
        _succeed(
            self._node.send(name, self._blocks, tokens)
            if self.side.sends
            else self._node.receive(name, self._peer, self._blocks, tokens)
        )
