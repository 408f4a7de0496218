"""UCXX's core API, polled: a tagged message for each span.

It is two-sided, so the receiver is given its list for nothing.
"""

from __future__ import annotations

import collections
import importlib
import importlib.metadata
from typing import Any

import libucx

from ..workloads import HeadSplit, Transfer
from . import Endpoint, Side

# UCXX finds the wheel's UCX by itself only where RMM, which needs CUDA, is installed.
libucx.load_library()
_ucx = importlib.import_module("ucxx._lib.libucxx")
_Array = importlib.import_module("ucxx._lib.arr").Array

_WINDOW = 256


def version() -> str:
    ucx = ".".join(map(str, _ucx.get_ucx_version()))
    return f"{importlib.metadata.version('ucxx-cu12')} (UCX {ucx})"


def connect(side: Side, options: dict[str, str], cache: HeadSplit | None) -> Endpoint:
    return _Ucxx(side)


class _Ucxx(Endpoint):
    polls = True

    def __init__(self, side: Side) -> None:
        super().__init__(side)
        self._worker = _ucx.UCXWorker(_ucx.UCXContext(feature_flags=(_ucx.Feature.TAG,)))
        address = _ucx.UCXAddress.create_from_buffer(side.exchange(self._worker.address.tobytes()))
        self._endpoint = self._worker.create_endpoint_from_worker_address(address, False)
        self._post = self._endpoint.tag_send if side.sends else self._worker.tag_recv
        self._tag = _ucx.UCXXTag(1)

    def prepare(self, transfer: Transfer) -> None:
        memory, length = self.side.pool.bytes, transfer.length
        ours, _ = self.side.offsets(transfer)
        self._spans = [_Array(memory[start : start + length]) for start in ours.tolist()]
        self._finished, self._each = 0, len(ours) // transfer.concurrent

    def move(self) -> None:
        post, tag = self._post, self._tag
        pending: collections.deque[Any] = collections.deque()
        for span in self._spans:
            pending.append(post(span, tag))
            if len(pending) == _WINDOW:
                self._finish(pending.popleft())
        for request in pending:
            self._finish(request)

    def _finish(self, request: Any) -> None:
        while not request.completed:
            self._worker.progress_once()
        request.check_error()
        self._finished += 1
        if self._finished % self._each == 0:
            self.note_arrival()

    def progress(self) -> None:
        self._worker.progress_once()

    def release(self) -> None:
        self._spans.clear()
