"""When the library's objects end: on close, on collection or at exit; never in a fork."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Iterator
from typing import TypeVar

from . import _arguments, _core, _log
from ._core import Handle
from ._errors import Error

_Self = TypeVar("_Self", bound="Closeable")

# Python runs signal handlers only between calls into C.
SIGNAL_CHECK_SECONDS = 0.05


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
    longest = SIGNAL_CHECK_SECONDS if on_main_thread else 3600
    while left > longest:
        yield longest
        left = max(deadline - time.monotonic(), 0)
    yield left


@atexit.register
def _shut_down() -> None:
    """Stops every copy while the memory that it touches still exists."""
    try:
        _core.close_roots()
    finally:
        _log.disconnect()
