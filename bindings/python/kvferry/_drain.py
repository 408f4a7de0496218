"""The wait for an agent or a transceiver to drain."""

from __future__ import annotations

from collections.abc import Callable

from ._core import Handle
from ._errors import Code, Error
from ._handle import interruptible_waits


def wait_until_drained(
    drain: Callable[[Handle, float], bool], handle: Handle, timeout: float | None
) -> bool:
    handle.check_open()
    try:
        return any(drain(handle, wait) for wait in interruptible_waits(timeout))
    except Error as error:
        if error.code != Code.INVALID_HANDLE:
            raise
        return False  # Another thread has closed it meanwhile.
