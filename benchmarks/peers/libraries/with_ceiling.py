"""What the machine does with no library and no spans: one core's copy, or one raw socket."""

from __future__ import annotations

import contextlib
import platform
import socket

import numpy as np

from ..pool import Pool
from ..workloads import HeadSplit, Transfer
from . import Endpoint, Side


def version() -> str:
    return "of " + " ".join(platform.libc_ver())


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    return _Copy(side) if options["through"] == "memory" else _Socket(side)


class _Copy(Endpoint):
    contiguous = True

    def __init__(self, side: Side) -> None:
        super().__init__(side)
        self.leads = not side.sends
        if self.leads:
            self._source = Pool(side.pool.size // 2, patterned=True)

    def prepare(self, transfer: Transfer) -> None:
        self._size = transfer.size

    def move(self) -> None:
        if self.leads:
            np.copyto(self.side.pool.bytes[: self._size], self._source.bytes[: self._size])


class _Socket(Endpoint):
    contiguous = True

    def __init__(self, side: Side) -> None:
        super().__init__(side)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = side.exchange(listener.getsockname())
            self._socket = socket.create_connection(address) if side.sends else listener.accept()[0]
            side.exchange(None)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(side.sends)

    def prepare(self, transfer: Transfer) -> None:
        self._bytes = self.side.pool.bytes[: transfer.size].data

    def move(self) -> None:
        if self.side.sends:
            self._socket.sendall(self._bytes)
            return
        received = 0
        while received < len(self._bytes):
            with contextlib.suppress(BlockingIOError):
                received += self._socket.recv_into(self._bytes[received:])
