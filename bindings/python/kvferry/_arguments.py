"""Checks arguments, with errors that name them, and puts them as the extension takes them."""

from __future__ import annotations

import datetime
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from ._errors import Error

Buffer: TypeAlias = bytes | bytearray | memoryview
Priority: TypeAlias = Literal["normal", "low"]
OptionValue: TypeAlias = (
    str | bool | int | float | datetime.timedelta | os.PathLike[str] | Sequence[str] | None
)

PRIORITIES = {"normal": 0, "low": -1}


def wrong_type(name: str, wanted: str, value: object) -> Error:
    return Error(f"{name} must be {wanted}, not {type(value).__name__}")


def unsigned(name: str, value: SupportsIndex, bits: int = 64, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    if not least <= number < 1 << bits:
        raise Error(f"{name} must be from {least} to {(1 << bits) - 1}, not {number}")
    return number


def optional_count(name: str, value: int | None, bits: int) -> int:
    """A positive number, or the ABI's 0 for "not given"."""
    return 0 if value is None else unsigned(name, value, bits, least=1)


def seconds(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number of seconds", value)
    if not float(value) >= 0:
        raise Error(f"{name} must be a number of seconds, not {value}")
    return float(value)


def timeout(value: float | None, name: str = "timeout") -> float:
    """An op's time limit, or the ABI's 0 for the `timeout` option."""
    if value is None:
        return 0
    if seconds(name, value) == 0:
        raise Error(f"{name} must be above 0; None means the timeout option")
    return float(value)


def priority(value: Priority) -> int:
    if not isinstance(value, str) or value not in PRIORITIES:
        raise Error(f'priority must be "normal" or "low", not {value!r}')
    return PRIORITIES[value]


def rate(value: float | None) -> int:
    if value is None:
        return 0
    if isinstance(value, float) and np.isfinite(value):
        value = round(value)
    return optional_count("bytes_per_second", value, 64)  # type: ignore[arg-type]


def text(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    if "\0" in value:
        raise Error(f"{name} must not hold a NUL character")
    try:
        return value.encode()
    except UnicodeEncodeError as cause:
        raise Error(f"{name} is not valid Unicode: {cause.reason}") from None


def blob(name: str, value: Buffer) -> bytes:
    try:
        return value if type(value) is bytes else memoryview(value).tobytes()
    except (TypeError, ValueError):
        raise wrong_type(name, "bytes", value) from None


def integers(name: str, values: npt.ArrayLike) -> npt.NDArray[Any]:
    """An array of any integer type, without a copy if it is one already."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "f" and isinstance(values, list | tuple):
            # NumPy takes a mix of small integers and ones over 2**63 for floats.
            exact = np.frompyfunc(operator.index, 1, 1)(np.array(values, object))
            array = np.asarray(exact, np.uint64)
    except (TypeError, ValueError, OverflowError, RuntimeError) as cause:
        raise Error(f"{name} must be integers in host memory: {cause}") from None
    if array.size > 0 and array.dtype.kind not in "iu":
        raise Error(f"{name} must be integers of up to 64 bits, not {array.dtype}")
    return array


def words(name: str, values: npt.ArrayLike) -> npt.NDArray[np.uint64]:
    array = integers(name, values)
    if array.dtype.kind == "i" and array.size > 0 and array.min() < 0:
        raise Error(f"{name} must not be negative, as {array.min()} is")
    if array.dtype == np.int64:
        array = array.view(np.uint64)
    return packed(array, np.uint64)


def packed(array: npt.NDArray[Any], dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    """The array as C wants it, copied only if it has to be."""
    converted = np.asarray(array, dtype, order="C")
    return converted if converted.flags.aligned else converted.copy()


def flat(name: str, array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    if array.ndim != 1:
        raise Error(f"{name} must be a flat list, not of shape {array.shape}")
    return array


def _option_text(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | numbers.Integral):
        return value if isinstance(value, str) else str(int(value))
    if isinstance(value, numbers.Real):
        return np.format_float_positional(float(value), trim="-")
    if isinstance(value, datetime.timedelta):
        return _option_text(name, value.total_seconds()) + "s"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple):
        return ",".join(_option_text(name, item) for item in value)
    raise wrong_type(f"option {name}", "a str, bool, number or list", value)


def options(given: Mapping[str, OptionValue]) -> list[tuple[bytes, bytes]]:
    """One that is None is left out."""
    return [
        (text("an option's name", name), text(f"option {name}", _option_text(name, value)))
        for name, value in given.items()
        if value is not None
    ]
