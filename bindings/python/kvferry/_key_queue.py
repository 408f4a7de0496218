"""The library's completion queue, which knows an op only by its handle's id."""

from __future__ import annotations

import collections
import contextlib
import ctypes

from . import _abi as abi
from ._errors import Error
from ._handle import Closeable, Handle
from ._library import library

_BATCH = 256


class KeyQueue(Closeable):
    def __init__(self) -> None:
        self._handle = Handle("queue", library().kvf_queue_close)
        library().kvf_queue_open(self._handle.raw)
        # Taken from the library but not yet returned, so Ctrl-C loses none.
        self._taken: collections.deque[int] = collections.deque()

    def watch(self, key: int) -> None:
        library().kvf_queue_watch(self._handle.id, key)

    def fileno(self) -> int:
        fd = ctypes.c_int()
        library().kvf_queue_fd(self._handle.id, fd)
        return fd.value

    def take(self, wait: float) -> None:
        """Gets finished ops' keys ready for `drain`, waiting for the first if it has none."""
        keys, count = (abi.Id * _BATCH)(), ctypes.c_size_t(_BATCH)
        # The only error is that another thread has closed the queue.
        with contextlib.suppress(Error):
            while count.value == _BATCH:
                count.value = 0
                try:
                    patience = 0 if self._taken else wait
                    library().kvf_queue_poll(self._handle.id, patience, keys, _BATCH, count)
                finally:
                    self._taken.extend(keys[: count.value])
                wait = 0

    def drain(self) -> list[int]:
        keys = [self._taken.popleft() for _ in range(len(self._taken))]
        return [] if self.closed else keys
