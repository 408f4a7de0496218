"""Finds which of many ops have finished, at a cost that does not grow with them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Generic, TypeVar

from . import _arguments
from ._errors import Error
from ._handle import Closeable, interruptible_waits
from ._key_queue import KeyQueue
from ._op import Op

OpT = TypeVar("OpT", bound=Op)


class Queue(Closeable, Generic[OpT]):
    """Collects finished ops of any agents and transceivers. It keeps them alive."""

    def __init__(self, ops: Iterable[OpT] = ()) -> None:
        self._keys = KeyQueue()
        self._handle = self._keys._handle
        self._lock = threading.RLock()
        self._watched: dict[int, OpT] = {}
        self._returned: weakref.WeakSet[OpT] = weakref.WeakSet()
        for op in ops:
            self.add(op)

    def add(self, op: OpT) -> OpT:
        """Has `poll` return `op` once, when it is done. Returns `op`."""
        if not isinstance(op, Op):
            raise _arguments.wrong_type("op", "a session, write or arrival", op)
        self._handle.check_open()
        key = op._handle.id
        with self._lock:
            if op in self._returned:
                raise Error("the queue has returned this op already, and returns each only once")
            self._watched[key] = op  # First, since Ctrl-C may come just after the call.
            try:
                self._keys.watch(key)
            except Error:
                del self._watched[key]
                raise
        return op

    def poll(self, timeout: float | None = 0) -> list[OpT]:
        """The ops that have finished, after waiting up to `timeout` for the first.

        None waits without a limit. Closing the queue ends the wait, with no ops.
        """
        self._handle.check_open()
        for wait in interruptible_waits(timeout):
            self._keys.take(wait)
            with self._lock:
                finished = [self._watched.pop(key) for key in self._keys.drain()]
                self._returned.update(finished)
            if finished or self.closed:
                return finished
        return []

    def fileno(self) -> int:
        """A descriptor that is readable while `poll` has ops. Do not read it."""
        return self._keys.fileno()

    def close(self) -> None:
        """Frees the queue. Its ops go on, unless nothing else refers to them."""
        super().close()
        if not self._handle.inherited:
            with self._lock:
                self._watched.clear()

    def __len__(self) -> int:
        """How many ops have been added and not yet returned."""
        return len(self._watched)
