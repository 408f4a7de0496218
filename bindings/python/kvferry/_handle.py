"""When the library's objects end: on close, on collection or at exit; never in a fork."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _abi as abi
from . import _arguments, _log
from ._errors import Code, Error

_Self = TypeVar("_Self", bound="Closeable")

# Python runs signal handlers only between calls into C.
_SIGNAL_CHECK_SECONDS = 0.05


class _Claim:
    """What outlives a `Handle` until the library has let go: its id, and its memory.

    `weakref.finalize` would not do: during exit it frees its arguments without running.
    """

    def __init__(
        self, handle: Handle, release: Callable[[int], object], close_at_exit: bool
    ) -> None:
        self.close_at_exit = close_at_exit
        self.pid = os.getpid()
        self._release = release
        self._raw, self._held, self._lock = handle.raw, handle.held, handle.lock
        self._watch: object = weakref.ref(handle, self._on_collected)
        _claims.add(self)

    def release(self) -> None:
        """Forgets nothing until the release has returned, so an interrupted one can repeat."""
        if self.pid != os.getpid():  # Another thread may have held the lock at the fork.
            return
        with self._lock:
            try:
                if self in _claims and self._raw.value != 0:
                    self._release(self._raw.value)
            except Error as error:
                if error.code != Code.INVALID_HANDLE:  # It went with its agent.
                    raise
            _claims.discard(self)
            self._held.clear()
            self._watch = None

    def _on_collected(self, _: object, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing():  # By then everything has stopped, and modules are half gone.
            self.release()


_claims: set[_Claim] = set()


class Handle:
    """Owns one handle, and keeps what is in `held` alive until it is released.

    It exists before the call that fills in `raw`, so that an interrupt just after
    that call cannot leave work running with no owner.
    """

    def __init__(
        self,
        kind: str,
        release: Callable[[int], object],
        *,
        parent: Handle | None = None,
        close_at_exit: bool = False,
    ) -> None:
        self.raw = abi.Id()
        self.held: list[object] = []
        # Shared with the parent, so that a close waits for the parent's to finish.
        self.lock: threading.RLock = parent.lock if parent else threading.RLock()
        self._kind = kind
        self._parent = parent
        self._claim = _Claim(self, release, close_at_exit)

    @property
    def inherited(self) -> bool:
        return self._claim.pid != os.getpid()

    @property
    def closed(self) -> bool:
        return self._claim not in _claims or (self._parent is not None and self._parent.closed)

    @property
    def id(self) -> int:
        self.check_open()
        return self.raw.value

    def check_open(self) -> None:
        if self.inherited:
            raise Error(
                f"this {self._kind} was opened before fork(), and works only in "
                "the process that opened it",
                Code.INVALID_HANDLE,
            )
        if self.closed:
            raise Error(f"this {self._kind} is closed", Code.INVALID_HANDLE)

    def close(self) -> None:
        self._claim.release()


class Closeable:
    """Closes at the end of a `with` block. Closing twice is harmless."""

    _handle: Handle

    def close(self) -> None:
        self._handle.close()

    @property
    def closed(self) -> bool:
        return self._handle.closed

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise Error(f"a kvferry.{type(self).__name__} cannot be copied or pickled")


def interruptible_waits(timeout: float | None) -> Iterator[float]:
    """Cuts a wait into pieces, between which Ctrl-C can be raised."""
    left = float("inf") if timeout is None else _arguments.seconds("timeout", timeout)
    deadline = time.monotonic() + left
    on_main_thread = threading.current_thread() is threading.main_thread()
    longest = _SIGNAL_CHECK_SECONDS if on_main_thread else 3600
    while left > longest:
        yield longest
        left = max(deadline - time.monotonic(), 0)
    yield left


@atexit.register
def _shut_down() -> None:
    """Stops every copy while the memory that it touches still exists."""
    try:
        for claim in _claims.copy():
            if claim.close_at_exit:
                claim.release()
    finally:
        _log.disconnect()
