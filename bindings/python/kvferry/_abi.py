"""The types of kvferry.h. A test compares each layout with the compiler's."""

from __future__ import annotations

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)

MAX_DIMS = 6
MEMORY_HOST, MEMORY_CUDA = 0, 1
READY_NOW, READY_CUDA_EVENT, READY_CUDA_STREAM = 0, 1, 2
PRIORITY_NORMAL, PRIORITY_LOW = 0, -1
BACKENDS_NO_LOAD = 1

# A struct of one uint64_t is passed as that integer is.
Id = c_uint64
LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)


class Sized(ctypes.Structure):
    """A struct that leads with its size."""

    def __init__(self, **members: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **members)


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))

    def copy(self) -> bytes:
        return ctypes.string_at(self.data, self.length) if self.length else b""


class Option(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class Memory(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("device", c_int32))


class Ready(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("handle", c_void_p))


class Backend(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("summary", c_char_p),
        ("reaches_other_hosts", c_int32),
        ("can_use_rdma", c_int32),
        ("loaded", c_int32),
        ("code", c_int32),
        ("message", c_char_p),
        ("plugin_path", c_char_p),
        ("library", c_char_p),
        ("library_version", c_char_p),
        ("library_path", c_char_p),
    )


class Result(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("done", c_int32),
        ("code", c_int32),
        ("message", c_char_p),
        ("bytes", c_uint64),
        ("aux", Bytes),
        ("transport", c_char_p),
        ("total_seconds", c_double),
        ("peer_wait_seconds", c_double),
        ("admission_seconds", c_double),
        ("planning_seconds", c_double),
        ("gather_seconds", c_double),
        ("wire_seconds", c_double),
        ("scatter_seconds", c_double),
        ("retryable", c_int32),
        ("encrypted", c_int32),
    )


class Stats(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("bytes_sent", c_uint64),
        ("bytes_received", c_uint64),
        ("messages_sent", c_uint64),
        ("message_bytes_sent", c_uint64),
        ("messages_refused", c_uint64),
        ("links_retired", c_uint64),
        ("buffers_quarantined", c_uint64),
        ("staging_capacity_bytes", c_uint64),
        ("staging_allocated_bytes", c_uint64),
        ("staging_in_use_bytes", c_uint64),
        ("quarantine_bytes", c_uint64),
        ("peers", c_uint64),
        ("live_writes", c_uint64),
        ("live_sessions", c_uint64),
        ("orphaned_requests", c_uint64),
        ("tombstones", c_uint64),
        ("rails_up", c_uint64),
        ("rails_down", c_uint64),
        ("writes_resumed", c_uint64),
        ("rdma_fallbacks", c_uint64),
        ("numa_bindings_denied", c_uint64),
        ("strangers_dropped", c_uint64),
        ("unencrypted_peers", c_uint64),
        ("secret_changes", c_uint64),
        ("strangers", c_uint64),
        ("draining", c_uint64),
    )


class Span(ctypes.Structure):
    _fields_ = (("region", c_uint64), ("offset", c_uint64), ("length", c_uint64))


class Dim(ctypes.Structure):
    _fields_ = (("count", c_uint64), ("stride", c_uint64))


class Strided(ctypes.Structure):
    _fields_ = (
        ("region", c_uint64),
        ("base", c_uint64),
        ("offsets", POINTER(c_uint64)),
        ("offset_count", c_size_t),
        ("run", c_uint64),
        ("dim_count", c_size_t),
        ("dims", Dim * MAX_DIMS),
    )


class List(ctypes.Structure):
    _fields_ = (
        ("spans", POINTER(Span)),
        ("span_count", c_size_t),
        ("strided", POINTER(Strided)),
        ("strided_count", c_size_t),
    )


class Token(ctypes.Structure):
    _fields_ = (("bytes", c_uint8 * 16),)


class WriteArgs(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("token", Token),
        ("source", List),
        ("destination", List),
        ("label", Bytes),
        ("notice", Bytes),
        ("ready", Ready),
        ("timeout", c_double),
        ("priority", c_int32),
        ("bytes_per_second", c_uint64),
    )


class Tensor(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("data", c_void_p),
        ("layer", c_uint32),
        ("axes", c_char_p),
        ("axis_count", c_size_t),
        ("extents", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class Group(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("element_type", c_char_p),
        ("element_size", c_uint32),
        ("tensors", POINTER(Tensor)),
        ("tensor_count", c_size_t),
        ("total_heads", c_uint32),
        ("has_first_head", c_int32),
        ("first_head", c_uint32),
    )


class Cache(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("groups", POINTER(Group)),
        ("group_count", c_size_t),
        ("memory", Memory),
        ("tp_rank", c_uint32),
        ("tp_size", c_uint32),
        ("pp_rank", c_uint32),
        ("pp_size", c_uint32),
        ("total_layers", c_uint32),
        ("fingerprint", c_char_p),
    )


class Blocks(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("ids", POINTER(c_int64)),
        ("count", c_size_t),
        ("first_token", c_uint64),
        ("first_block", c_uint64),
    )


class SendArgs(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("id", c_char_p),
        ("blocks", POINTER(Blocks)),
        ("group_count", c_size_t),
        ("tokens", c_uint64),
        ("sliced", c_int32),
        ("aux", Bytes),
        ("ready", Ready),
        ("timeout", c_double),
        ("priority", c_int32),
        ("bytes_per_second", c_uint64),
    )


class Slice(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("layer_begin", c_uint32),
        ("layer_end", c_uint32),
        ("token_begin", c_uint64),
        ("token_end", c_uint64),
        ("ready", Ready),
        ("last", c_int32),
        ("aux", Bytes),
    )


class ReceiveArgs(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("id", c_char_p),
        ("peers", POINTER(c_char_p)),
        ("peer_count", c_size_t),
        ("blocks", POINTER(Blocks)),
        ("group_count", c_size_t),
        ("tokens", c_uint64),
        ("ready", Ready),
        ("timeout", c_double),
        ("incarnations", POINTER(c_uint64)),
    )
