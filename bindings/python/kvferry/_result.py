"""What the library reports: results, statistics, and the ranks' agreement."""

from __future__ import annotations

import builtins
import ctypes
import dataclasses
import operator
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from . import _abi as abi
from . import _arguments
from ._errors import Code, Error
from ._library import decode, library


@dataclasses.dataclass(frozen=True)
class Timings:
    """Seconds by stage. Stages overlap, so they need not add up to the total."""

    total: float
    peer_wait: float
    admission: float
    planning: float
    gather: float
    wire: float
    scatter: float


@dataclasses.dataclass(frozen=True)
class Result:
    """An outcome. Once there is one, kvferry has let go of the op's memory."""

    code: Code
    message: str  # The cause, peer and stage; empty on success.
    bytes: int  # Payload known to have landed.
    aux: builtins.bytes  # A receive's aux, or an arrival's notice.
    transport: str  # Such as "ucx/tcp".
    seconds: Timings
    retryable: bool = False  # A new attempt, under a new id, may succeed.
    encrypted: bool = False  # Every byte of `bytes` crossed encrypted.

    @property
    def ok(self) -> bool:
        return self.code == Code.OK


_read_timings = operator.attrgetter(
    *(f"{stage.name}_seconds" for stage in dataclasses.fields(Timings))
)


def copy_result(raw: abi.Result) -> Result:
    return Result(
        code=Code(raw.code),
        message=decode(raw.message),
        bytes=raw.bytes,
        aux=raw.aux.copy(),
        transport=decode(raw.transport),
        seconds=Timings(*_read_timings(raw)),
        retryable=bool(raw.retryable),
        encrypted=bool(raw.encrypted),
    )


@dataclasses.dataclass(frozen=True)
class Stats:
    """Counters since the start, then levels now. See `kvf_stats`."""

    bytes_sent: int
    bytes_received: int
    messages_sent: int
    message_bytes_sent: int
    messages_refused: int
    links_retired: int
    buffers_quarantined: int
    staging_capacity_bytes: int
    staging_allocated_bytes: int
    staging_in_use_bytes: int
    quarantine_bytes: int
    peers: int
    live_writes: int
    live_sessions: int
    orphaned_requests: int
    tombstones: int
    rails_up: int = 0
    rails_down: int = 0
    writes_resumed: int = 0
    rdma_fallbacks: int = 0
    numa_bindings_denied: int = 0
    strangers_dropped: int = 0
    unencrypted_peers: int = 0
    secret_changes: int = 0
    strangers: int = 0
    draining: int = 0


def read_stats(read: Callable[[int, abi.Stats], object], handle: int) -> Stats:
    raw = abi.Stats()
    read(handle, raw)
    return Stats(*(getattr(raw, field.name) for field in dataclasses.fields(Stats)))


def read_metrics(read: Callable[[int, ctypes.c_char_p], object], handle: int) -> str:
    text = ctypes.c_char_p()
    try:
        read(handle, text)
        return decode(text.value)
    finally:
        library().kvf_text_free(text)


def consensus(votes: npt.ArrayLike) -> Code:
    """Reduces every rank's `session.vote` to one code, the same in any order.

    A cancel outranks a failure, which outranks `Code.PENDING`; success needs every
    rank. A rank must still see its own session done before it reuses its blocks.
    """
    given = _arguments.flat("votes", _arguments.integers("votes", votes))
    codes = _arguments.packed(given, np.int32)
    if not np.array_equal(codes, given):
        raise Error("votes must be result codes")
    agreed = ctypes.c_int32()
    library().kvf_consensus(_arguments.pointer(codes, ctypes.c_int32), len(codes), agreed)
    return Code(agreed.value)
