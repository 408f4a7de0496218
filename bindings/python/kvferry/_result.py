"""What the library reports: results, statistics, and the ranks' agreement."""

from __future__ import annotations

import builtins
import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _arguments, _core
from ._errors import Code, Error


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
class Delivery:
    """How a send ended for one receiving group."""

    code: Code
    message: str
    bytes: int
    retryable: bool
    instance: str  # The group's `instance` option.
    peer: str  # The address of its lowest rank that was heard from.
    ranks: int  # 0 if none of them asked.

    @property
    def ok(self) -> bool:
        return self.code == Code.OK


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
    wire_bytes: int = 0  # What `bytes` took on the wire, once converted and compressed.
    deliveries: tuple[Delivery, ...] = ()  # A send's, one for each of its `receivers`.

    @property
    def ok(self) -> bool:
        return self.code == Code.OK


_RESULT_MEMBERS, _STAGES = (tuple(kind.__dataclass_fields__) for kind in (Result, Timings))


def make_result(members: tuple[Any, ...]) -> Result:
    """A frozen dataclass's own constructor would take a tenth as long as a small write."""
    result, timings = object.__new__(Result), object.__new__(Timings)
    named = result.__dict__
    named.update(zip(_RESULT_MEMBERS, members))  # noqa: B905
    timings.__dict__.update(zip(_STAGES, named["seconds"]))  # noqa: B905
    named["seconds"] = timings
    named["code"] = Code(members[0]) if members[0] else Code.OK
    return result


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
    wire_bytes_sent: int = 0
    wire_bytes_received: int = 0


def consensus(votes: npt.ArrayLike) -> Code:
    """Reduces every rank's `session.vote` to one code, the same in any order.

    A cancel outranks a failure, which outranks `Code.PENDING`; success needs every
    rank. A rank must still see its own session done before it reuses its blocks.
    """
    given = _arguments.flat("votes", _arguments.integers("votes", votes))
    codes = _arguments.packed(given, np.int32)
    if not np.array_equal(codes, given):
        raise Error("votes must be result codes")
    return Code(_core.consensus(codes))
