"""NIXL over its UCX plugin: one request, with a notification.

The caller's thread polls. A progress thread would spin beside it, on a core that
the other process needs.
"""

from __future__ import annotations

import importlib.metadata
import uuid
from collections.abc import Iterable
from typing import Any

import nixl_cu12 as nixl
import numpy as np

from ..workloads import HeadSplit, Transfer, Words
from . import Endpoint, Side, addresses


def version() -> str:
    return importlib.metadata.version("nixl-cu12")


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    return _Nixl(side, options)


def rows(base: int, offsets: Words, length: int) -> Words:
    """Rows of (address, length, device), which NIXL takes without a Python loop."""
    rows = np.zeros((len(offsets), 3), np.uint64)
    rows[:, 0] = addresses(base, offsets)
    rows[:, 1] = length
    return rows


class NixlEndpoint(Endpoint):
    """An agent that has `size` bytes at `base` registered, and knows the other side's."""

    polls = True

    def __init__(self, side: Side, options: dict[str, str], base: int, size: int) -> None:
        super().__init__(side)
        self.operation = options["operation"]
        config = nixl.nixl_agent_config(enable_prog_thread=False, backends=[])
        self.agent = nixl.nixl_agent(uuid.uuid4().hex, config)
        self.agent.create_backend("UCX", {k: v for k, v in options.items() if k.startswith("ucx_")})
        self.agent.register_memory([(base, size, 0, "")], "DRAM")
        metadata, self.their_base = side.exchange((self.agent.get_agent_metadata(), base))
        self.peer = self.agent.add_remote_agent(metadata)

    def request(self, both: Iterable[Words], notice: bytes) -> Any:
        """From this side's rows, and the other's."""
        lists = [self.agent.get_xfer_descs(side, "DRAM") for side in both]
        return self.agent.initialize_xfer(self.operation, *lists, self.peer, notice)

    def finish(self, request: Any, state: str) -> None:
        while state == "PROC":
            state = self.agent.check_xfer_state(request)
        if state != "DONE":
            raise RuntimeError("the transfer failed")


class _Nixl(NixlEndpoint):
    def __init__(self, side: Side, options: dict[str, str]) -> None:
        super().__init__(side, options, side.pool.address, side.pool.size)
        self.leads = side.sends == (self.operation == "WRITE")
        # A reader knows by itself, and need not tell the sender first.
        self._notice = b"landed" if side.sends else b""

    def prepare(self, transfer: Transfer) -> None:
        ours, theirs = self.side.offsets(transfer)
        both = (
            rows(self.side.pool.address, ours, transfer.length),
            rows(self.their_base, theirs, transfer.length),
        )
        self._lists = list(zip(*(np.split(it, transfer.concurrent) for it in both), strict=True))
        self._requests: list[Any] = []

    def build(self) -> None:
        if self.leads:
            self._requests.append(self.request(self._lists[0], self._notice))

    def move(self) -> None:
        if self.leads:
            states = [self.agent.transfer(self._requests[0])]
            for lists in self._lists[1:]:
                self._requests.append(self.request(lists, self._notice))
                states.append(self.agent.transfer(self._requests[-1]))
            for request, state in zip(self._requests, states, strict=True):
                self.finish(request, state)
                self.note_arrival()
        elif not self.side.sends:
            while len(self.arrivals) < len(self._lists):
                for notices in self.agent.get_new_notifs().values():
                    for _ in notices:
                        self.note_arrival()

    def progress(self) -> None:
        self.agent.get_new_notifs()

    def release(self) -> None:
        for request in self._requests:
            request.release()
