"""The layer below transceivers: bytes between registered regions."""

from __future__ import annotations

import contextlib
import dataclasses
import math

import numpy.typing as npt

from . import _arguments, _core, _descriptors, _log, _prepared, _ready, _tensors
from ._arguments import Buffer, OptionValue, Priority, blob, unsigned
from ._core import Handle
from ._descriptors import Descriptors, Spans
from ._drain import wait_until_drained
from ._errors import Error
from ._handle import Closeable
from ._op import Op
from ._prepared import Prepared, Selection
from ._ready import ReadyLike
from ._result import Stats
from ._tensors import Tensor
from ._view import Place


@dataclasses.dataclass(frozen=True)
class _Registration:
    handle: Handle
    place: Place
    writable: bool


class Agent(Closeable):
    """Sends and receives bytes. Keywords are options: see docs/options.md.

    Closing cancels everything, and closes its regions, grants, scopes and peers.
    """

    def __init__(self, **options: OptionValue) -> None:
        _log.connect()
        self._handle = _core.agent_open(_arguments.options(options))
        # Descriptors name regions by number alone, so the agent is what keeps them.
        self._regions: dict[int, _Registration] = {}
        self._has_had_cuda = False
        self._info = _core.agent_info(self._handle)

    @property
    def info(self) -> bytes:
        """What another agent needs for `add_peer`. It changes when the secret is rotated."""
        with contextlib.suppress(Error):  # Once closed, it keeps the last that was read.
            self._info = _core.agent_info(self._handle)
        return self._info

    def register(self, memory: Tensor) -> Region:
        """Names a contiguous tensor or buffer, and keeps it until the region closes."""
        view = _tensors.view_of("memory", memory)
        if not view.contiguous:
            raise Error("memory must be contiguous; register what it is a view of")
        length = math.prod(view.shape) * view.element_size
        return Region(self, view.address, length, view.place, view.writable, view.owner)

    def register_address(
        self,
        address: int,
        length: int,
        *,
        device: int | None = None,
        owner: object = None,
    ) -> Region:
        """Names raw memory, which must stay mapped until the region closes.

        Args:
            device: A CUDA device's ordinal, or None for the host.
            owner: Kept alive until the region closes.
        """
        place = Place(None if device is None else unsigned("device", device, 31))
        address, length = unsigned("address", address), unsigned("length", length)
        return Region(self, address, length, place, True, owner)

    def add_peer(self, info: Buffer) -> Peer:
        """Makes the agent that published `info` a target, without contacting it."""
        return Peer(self, info)

    def grant(
        self,
        spans: Descriptors,
        *,
        ready: ReadyLike = None,
        readable: bool = False,
        writable: bool = True,
    ) -> Grant:
        """Lets whoever has the grant's token write inside `spans`, until it closes.

        Args:
            readable: They may also read there.
            writable: With False, they may only read.
        """
        if not readable and not writable:
            raise Error("a grant must be readable, writable or both")
        allowed = _descriptors.to_spans("a grant", spans)
        for region in self._read_only_regions():
            if writable and region in allowed[:, 0]:
                raise Error(
                    f"region {region} is read-only, so it cannot be granted for writing; "
                    "give readable=True and writable=False"
                )
        return Grant(self, _core.List(allowed, []), ready, bool(writable), bool(readable))

    def scope(self, number: int) -> Scope:
        """Admits the writes that carry `number`, which names one attempt, until it is fenced."""
        return Scope(self, number)

    def expect(self, *, timeout: float | None = None) -> Op:
        """Succeeds with the oldest unclaimed message from `Peer.notify`, as its `aux`."""
        return Op(_core.agent_expect(self._handle, _arguments.timeout(timeout)), self)

    def prepare(self, spans: Descriptors) -> Prepared:
        """Checks spans of this agent's regions once, for writes and reads to pick from."""
        return Prepared(self, _core.agent_prepare, spans)

    def drain(self, timeout: float | None = None) -> bool:
        """As `Transceiver.drain`, for writes in both directions."""
        return wait_until_drained(_core.agent_drain, self._handle, timeout)

    def stats(self) -> Stats:
        return Stats(*_core.agent_stats(self._handle))

    def metrics(self) -> str:
        """The metrics of docs/operating.md, in Prometheus's text format."""
        return _core.agent_metrics(self._handle)

    def close(self) -> None:
        super().close()
        for registration in self._regions.copy().values():
            registration.handle.close()
        self._regions.clear()

    def _read_only_regions(self) -> list[int]:
        return [region for region, it in self._regions.copy().items() if not it.writable]

    def _readiness(self, ready: ReadyLike, memory: _core.List) -> tuple[int, int, object] | None:
        if ready is None and not self._has_had_cuda:
            return None
        registration = self._regions.get(memory.first_region)
        return _ready.resolve(ready, registration.place if registration else Place())


class Region(Closeable, _descriptors.WholeRegion):
    """Registered memory. It stays registered until it or its agent is closed.

    Attributes:
        id: How descriptors name it, here and at a peer.
    """

    def __init__(
        self,
        agent: Agent,
        address: int,
        length: int,
        place: Place,
        writable: bool,
        owner: object,
    ) -> None:
        self._agent = agent
        self._handle = _core.region_register(agent._handle, address, length, place.device, owner)
        self.id, self.address, self.length = self._handle.id, address, length
        if place.device is not None:
            agent._has_had_cuda = True
        agent._regions[self.id] = _Registration(self._handle, place, writable)

    def spans(self, offsets: npt.ArrayLike, lengths: npt.ArrayLike) -> Spans:
        return _descriptors.spans(self.id, offsets, lengths)

    def close(self) -> None:
        """Cancels the ops that use it, closes the grants over it, and lets go of it."""
        super().close()
        self._agent._regions.pop(self.id, None)


class Grant(Closeable):
    """Leave to write or read. Nothing lands, or is read, once it is closed or dropped.

    Attributes:
        token: 16 bytes, for the peer.
    """

    def __init__(
        self,
        agent: Agent,
        allowed: _core.List,
        ready: ReadyLike,
        writable: bool = True,
        readable: bool = False,
    ) -> None:
        self._agent = agent
        self._handle, self.token = _core.grant_open(
            agent._handle, allowed, agent._readiness(ready, allowed), writable, readable
        )

    def bind(self, label: str | Buffer, destination: Descriptors) -> None:
        """Has writes that carry `label` land in `destination`, and reads take from there."""
        _core.grant_bind(
            self._handle, _label(label), _descriptors.to_list("destination", destination)
        )

    def expect(self, *, timeout: float | None = None) -> Op:
        """Succeeds with the oldest unclaimed write that had a notice, as its `aux`."""
        return Op(_core.grant_expect(self._handle, _arguments.timeout(timeout)), self)


class Scope(Closeable):
    """Writes that can be called off together. Closing or dropping it fences it."""

    def __init__(self, agent: Agent, number: int) -> None:
        self._agent = agent
        self._handle = _core.scope_open(agent._handle, unsigned("number", number))

    def fence(self) -> None:
        """On return nothing of its writes can land, even of one that has yet to start.

        This waits only for local copies. The grants stay open, and other writes go on.
        """
        self.close()


class Peer(Closeable):
    """An agent to write to and read from. Closing cancels the ops made through it."""

    def __init__(self, agent: Agent, info: Buffer) -> None:
        self._agent = agent
        self._handle = _core.peer_add(agent._handle, blob("info", info))

    def prepare(self, spans: Descriptors) -> Prepared:
        """Plans spans of the peer's regions once, for writes and reads to pick from."""
        return Prepared(self, _core.peer_prepare, spans)

    def notify(self, message: Buffer, *, timeout: float | None = None) -> Op:
        """Sends 1 byte to 1 MiB for `Agent.expect`, with no region or grant."""
        handle = _core.peer_notify(
            self._handle, blob("message", message), _arguments.timeout(timeout)
        )
        return Op(handle, self)

    def write(
        self,
        token: Buffer,
        source: Descriptors | Prepared | Selection,
        destination: Descriptors | Prepared | Selection = (),
        *,
        label: str | Buffer = b"",
        notice: Buffer = b"",
        timeout: float | None = None,
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
        scope: int = 0,
    ) -> Op:
        """Starts a write. The source must not change until the outcome.

        Args:
            token: Of the peer's grant.
            destination: As many bytes as the source, in the peer's regions.
            label: Instead of `destination`: see `Grant.bind`.
            notice: Up to 1 MiB: see `Grant.expect`.
            scope: If not 0, it lands only while the peer has this `Agent.scope` open.
        """
        # A call costs a hundredth of a small write, so the usual arguments need none.
        sources = _core.list_of_spans(source) or _prepared.to_list("source", source)
        handle = _core.write(
            self._handle,
            token if type(token) is bytes else blob("token", token),
            sources,
            _core.list_of_spans(destination) or _prepared.to_list("destination", destination),
            label if type(label) is bytes else _label(label),
            notice if type(notice) is bytes else blob("notice", notice),
            self._agent._readiness(ready, sources),
            0.0 if timeout is None else _arguments.timeout(timeout),
            _arguments.priority(priority),
            0 if bytes_per_second is None else _arguments.rate(bytes_per_second),
            scope if type(scope) is int and not scope else unsigned("scope", scope),
        )
        return Op(handle, self)

    def read(
        self,
        token: Buffer,
        remote: Descriptors | Prepared | Selection = (),
        local: Descriptors | Prepared | Selection = (),
        *,
        label: str | Buffer = b"",
        timeout: float | None = None,
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
    ) -> Op:
        """Starts a read. Nothing lands in `local` after the outcome.

        Args:
            token: Of the peer's grant, which must be readable.
            remote: The bytes to read, in the peer's regions.
            local: Where they land: as many bytes, in this agent's regions.
            label: Instead of `remote`: see `Grant.bind`.
            ready: Of `local`.
        """
        destinations = _core.list_of_spans(local) or _prepared.to_list("local", local)
        read_only = self._agent._read_only_regions()
        if read_only and (named := _prepared.regions_of("local", local).intersection(read_only)):
            raise Error(f"region {min(named)} is read-only, so nothing can be read into it")
        handle = _core.read(
            self._handle,
            blob("token", token),
            _core.list_of_spans(remote) or _prepared.to_list("remote", remote),
            destinations,
            _label(label),
            self._agent._readiness(ready, destinations),
            _arguments.timeout(timeout),
            _arguments.priority(priority),
            _arguments.rate(bytes_per_second),
        )
        return Op(handle, self)


def _label(label: str | Buffer) -> bytes:
    return _arguments.text("label", label) if isinstance(label, str) else blob("label", label)
