"""NIXL as an informed user would drive it: spans are packed into a bounce buffer first.

The sender gathers a piece while earlier ones cross, and the receiver scatters each as it
comes. Both copies are native (pack.c), and each side is given its own list for nothing.
"""

from __future__ import annotations

import collections
import ctypes
import os
from typing import Any

import numpy as np

from ..pool import Pool
from ..workloads import HeadSplit, Transfer
from . import Endpoint, Side
from .with_nixl import NixlEndpoint, rows, version

__all__ = ["connect", "version"]

_SLOTS = 4
_copy = ctypes.CDLL(os.environ["KVF_PACK_LIBRARY"]).copy_spans
_copy.restype = None
_copy.argtypes = (*[ctypes.c_void_p] * 3, *[ctypes.c_uint64] * 3, ctypes.c_bool)


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    return _Packing(side, options)


class _Packing(NixlEndpoint):
    """A notice carries a piece's number: "it is there" one way, and "its slot is free" back."""

    def __init__(self, side: Side, options: dict[str, str]) -> None:
        self._piece = int(options["piece_kib"]) << 10
        self._bounce = Pool(_SLOTS * self._piece, patterned=False)
        super().__init__(side, options, self._bounce.address, self._bounce.size)
        self._requests: dict[tuple[int, int], Any] = {}
        self._heard: set[bytes] = set()

    def prepare(self, transfer: Transfer) -> None:
        self._offsets = self.side.offsets(transfer)[0]
        self._list = self._offsets.ctypes.data
        self._transfer = transfer
        self._pieces = [
            (b"%d" % number, number % _SLOTS, start, min(self._piece, transfer.size - start))
            for number, start in enumerate(range(0, transfer.size, self._piece))
        ]
        for _, slot, _, length in self._pieces:
            if (slot, length) not in self._requests:
                at = np.array([slot * self._piece], np.uint64)
                both = (rows(base, at, length) for base in (self._bounce.address, self.their_base))
                self._requests[slot, length] = self.request(both, b"")

    def move(self) -> None:
        if self.side.sends:
            self._send()
        else:
            self._receive()

    def _send(self) -> None:
        under_way: collections.deque[tuple[bytes, Any, str]] = collections.deque()
        for name, slot, start, length in self._pieces:
            if len(under_way) == _SLOTS:
                self._await_slot(*under_way.popleft())
            self._move_piece(slot, start, length)
            request, state = self._requests[slot, length], "DONE"
            if self.operation == "WRITE":
                state = self.agent.transfer(request, name)
            else:
                self.agent.send_notif(self.peer, name)
            under_way.append((name, request, state))
            self.progress()
        for piece in under_way:
            self._await_slot(*piece)

    def _receive(self) -> None:
        each = self._transfer.size // self._transfer.concurrent
        for name, slot, start, length in self._pieces:
            self._await_notice(name)
            if self.operation == "READ":
                request = self._requests[slot, length]
                self.finish(request, self.agent.transfer(request))
            self._move_piece(slot, start, length)
            while len(self.arrivals) < (start + length) // each:
                self.note_arrival()
            self.agent.send_notif(self.peer, name)

    def _move_piece(self, slot: int, start: int, length: int) -> None:
        packed = self._bounce.address + slot * self._piece
        pool, span = self.side.pool.address, self._transfer.length
        _copy(packed, pool, self._list, span, start, length, self.side.sends)

    def _await_slot(self, name: bytes, request: Any, state: str) -> None:
        self.finish(request, state)
        self._await_notice(name)

    def _await_notice(self, name: bytes) -> None:
        while name not in self._heard:
            self.progress()
        self._heard.remove(name)

    def progress(self) -> None:
        for notices in self.agent.get_new_notifs().values():
            self._heard.update(notices)
