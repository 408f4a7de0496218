"""Finds libkvferry.so, and declares its functions. Each call releases the GIL."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER as Pointer
from ctypes import (
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from . import _abi as abi
from ._abi import Id
from ._errors import Code, Error

_Out = Pointer(Id)
_OPTIONS = (Pointer(abi.Option), c_size_t)
_SPANS = (Pointer(abi.Span), c_size_t)
_Words = Pointer(c_uint64)

# The arguments of each function that returns an error.
FALLIBLE: dict[str, tuple[Any, ...]] = {
    "kvf_backends": (c_uint32, Pointer(abi.Backend), c_size_t, Pointer(c_size_t)),
    "kvf_op_wait": (Id, c_double, Pointer(abi.Result)),
    "kvf_op_cancel": (Id, c_char_p),
    "kvf_op_extend": (Id, c_double),
    "kvf_op_release": (Id,),
    "kvf_queue_open": (_Out,),
    "kvf_queue_watch": (Id, Id),
    "kvf_queue_poll": (Id, c_double, _Out, c_size_t, Pointer(c_size_t)),
    "kvf_queue_fd": (Id, Pointer(c_int)),
    "kvf_queue_close": (Id,),
    "kvf_agent_open": (*_OPTIONS, _Out),
    "kvf_agent_close": (Id,),
    "kvf_agent_drain": (Id, c_double, Pointer(c_int32)),
    "kvf_agent_info": (Id, Pointer(abi.Bytes)),
    "kvf_agent_stats": (Id, Pointer(abi.Stats)),
    "kvf_agent_metrics": (Id, Pointer(c_char_p)),
    "kvf_region_register": (Id, c_void_p, c_uint64, abi.Memory, _Out),
    "kvf_region_release": (Id,),
    "kvf_peer_add": (Id, abi.Bytes, _Out),
    "kvf_peer_release": (Id,),
    "kvf_grant_open": (Id, *_SPANS, abi.Ready, _Out, Pointer(abi.Token)),
    "kvf_grant_bind": (Id, abi.Bytes, Pointer(abi.List)),
    "kvf_grant_expect": (Id, c_double, _Out),
    "kvf_grant_close": (Id,),
    "kvf_write": (Id, Pointer(abi.WriteArgs), _Out),
    "kvf_spans_from_addresses": (
        *(c_uint64, c_uint64, c_uint64),
        *(_Words, _Words, c_size_t, Pointer(abi.Span)),
    ),
    "kvf_transceiver_open": (Pointer(abi.Cache), *_OPTIONS, _Out),
    "kvf_transceiver_close": (Id,),
    "kvf_transceiver_address": (Id, Pointer(c_char_p)),
    "kvf_transceiver_drain": (Id, c_double, Pointer(c_int32)),
    "kvf_transceiver_incarnation": (Id, Pointer(c_uint64)),
    "kvf_transceiver_stats": (Id, Pointer(abi.Stats)),
    "kvf_transceiver_metrics": (Id, Pointer(c_char_p)),
    "kvf_transceiver_probe": (Id, c_char_p, c_double, _Out),
    "kvf_transceiver_cancel": (Id, c_char_p, c_char_p),
    "kvf_send": (Id, Pointer(abi.SendArgs), _Out),
    "kvf_send_slice": (Id, Pointer(abi.Slice)),
    "kvf_receive": (Id, Pointer(abi.ReceiveArgs), _Out),
    "kvf_receive_wait_layer": (Id, c_uint32, c_double, Pointer(c_int32)),
    "kvf_consensus": (Pointer(c_int32), c_size_t, Pointer(c_int32)),
}

# The result and the arguments of each of the others.
INFALLIBLE: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "kvf_error_code": (c_int32, (c_void_p,)),
    "kvf_error_message": (c_char_p, (c_void_p,)),
    "kvf_error_free": (None, (c_void_p,)),
    "kvf_code_name": (c_char_p, (c_int32,)),
    "kvf_version": (c_char_p, ()),
    "kvf_text_free": (None, (c_char_p,)),
    "kvf_log_configure": (None, (c_int32, abi.LogCallback, c_void_p)),
}


def _locate() -> str:
    if chosen := os.environ.get("KVFERRY_LIBRARY"):
        return chosen
    bundled = prefix() / "lib" / "libkvferry.so"
    return str(bundled) if bundled.exists() else bundled.name


def _raise_error(error: int | None, *_: object) -> None:
    if error is None:
        return
    code = Code(library().kvf_error_code(error))
    message = decode(library().kvf_error_message(error))
    library().kvf_error_free(error)
    raise Error(message, code)


@functools.cache
def library() -> ctypes.CDLL:
    """The library, loaded on first use. Its functions raise their errors."""
    try:
        loaded = ctypes.CDLL(_locate())
        for name, (result, arguments) in INFALLIBLE.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = result, arguments
        for name, arguments in FALLIBLE.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = c_void_p, arguments
            function.errcheck = _raise_error
    except (OSError, AttributeError) as cause:
        raise Error(
            f"cannot load the kvferry library: {cause}; install the wheel, "
            "or set KVFERRY_LIBRARY to the path of libkvferry.so",
            Code.UNSUPPORTED,
        ) from None
    return loaded


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def version() -> str:
    """The version of the library in use."""
    return decode(library().kvf_version())


def prefix() -> Path:
    """Where a wheel keeps the library's bin, include and lib folders."""
    return Path(__file__).absolute().parent / "_native"
