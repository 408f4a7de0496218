"""The wait for an agent or a transceiver to drain."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from ._errors import Code, Error
from ._handle import Handle, interruptible_waits


def wait_until_drained(
    drain: Callable[[int, float, ctypes.c_int32], object], handle: Handle, timeout: float | None
) -> bool:
    id, drained = handle.id, ctypes.c_int32()
    for wait in interruptible_waits(timeout):
        try:
            drain(id, wait, drained)
        except Error as error:
            if error.code != Code.INVALID_HANDLE:
                raise
            return False  # Another thread has closed it meanwhile.
        if drained.value:
            break
    return bool(drained.value)
