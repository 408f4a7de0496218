"""The codes of results and errors, and the one exception."""

from __future__ import annotations

import enum


class Code(enum.IntEnum):
    """Why something failed. The set is open: a later library may add to it."""

    PENDING = -1  # Only a vote: see `consensus`.
    OK = 0
    CANCELLED = 1
    INTERNAL = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    INVALID_HANDLE = 5
    ID_REUSED = 6
    NOT_GRANTED = 7
    RESOURCE_EXHAUSTED = 8
    MISMATCH = 9
    INCOMPLETE = 10
    OUT_OF_RANGE = 11
    UNSUPPORTED = 12
    DEVICE_ERROR = 13
    PEER_LOST = 14
    CORRUPTED = 15
    UNAUTHENTICATED = 16
    WRONG_VERSION = 17
    DRAINING = 18

    @classmethod
    def _missing_(cls, value: object) -> Code | None:
        if not isinstance(value, int):
            return None
        code = int.__new__(cls, value)
        code._name_ = f"UNKNOWN_{value}"
        code._value_ = value
        return code

    def __str__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(self.name, spec)


_RETRYABLE = frozenset(
    (
        Code.DEADLINE_EXCEEDED,
        Code.RESOURCE_EXHAUSTED,
        Code.DEVICE_ERROR,
        Code.PEER_LOST,
        Code.CORRUPTED,
        Code.DRAINING,
    )
)


class Error(Exception):
    """A call that was refused, and had no effect. A failed transfer is a `Result`."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    @property
    def retryable(self) -> bool:
        """Whether the same call may succeed later, or on another rank."""
        return self.code in _RETRYABLE

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
