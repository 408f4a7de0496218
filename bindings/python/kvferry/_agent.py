"""The layer below transceivers: bytes between registered regions."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import math

import numpy.typing as npt

from . import _abi as abi
from . import _arguments, _descriptors, _log, _ready, _tensors
from ._arguments import Buffer, OptionValue, Priority, blob, unsigned
from ._descriptors import DescriptorList, Descriptors, Spans
from ._drain import wait_until_drained
from ._errors import Error
from ._handle import Closeable, Handle
from ._library import library
from ._op import Op
from ._ready import ReadyLike
from ._result import Stats, read_metrics, read_stats
from ._tensors import Tensor
from ._view import Place


@dataclasses.dataclass(frozen=True)
class _Registration:
    handle: Handle
    place: Place
    writable: bool


class Agent(Closeable):
    """Sends and receives bytes. Keywords are options: see docs/options.md.

    Closing cancels everything, and closes its regions, grants and peers.
    """

    def __init__(self, **options: OptionValue) -> None:
        _log.connect()
        self._handle = Handle("agent", library().kvf_agent_close, close_at_exit=True)
        # Descriptors name regions by number alone, so the agent is what keeps them.
        self._regions: dict[int, _Registration] = {}
        library().kvf_agent_open(*_arguments.options(options), self._handle.raw)
        self._info = self._read_info()

    @property
    def info(self) -> bytes:
        """What another agent needs for `add_peer`. It changes when the secret is rotated."""
        with contextlib.suppress(Error):  # Once closed, it keeps the last that was read.
            self._info = self._read_info()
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

    def grant(self, spans: Descriptors, *, ready: ReadyLike = None) -> Grant:
        """Lets whoever has the grant's token write inside `spans`, until it closes."""
        allowed = DescriptorList("spans", spans)
        if allowed.strided:
            raise Error("a grant is made of spans, not strided descriptors")
        for region, registration in self._regions.copy().items():
            if not registration.writable and region in allowed.spans[:, 0]:
                raise Error(f"region {region} is read-only, so it cannot be granted")
        return Grant(self, allowed, ready)

    def drain(self, timeout: float | None = None) -> bool:
        """As `Transceiver.drain`, for writes in both directions."""
        return wait_until_drained(library().kvf_agent_drain, self._handle, timeout)

    def stats(self) -> Stats:
        return read_stats(library().kvf_agent_stats, self._handle.id)

    def metrics(self) -> str:
        """The metrics of docs/operating.md, in Prometheus's text format."""
        return read_metrics(library().kvf_agent_metrics, self._handle.id)

    def close(self) -> None:
        super().close()
        for registration in self._regions.copy().values():
            registration.handle.close()
        self._regions.clear()

    def _read_info(self) -> bytes:
        self._handle.check_open()  # In a forked child, the lock may be held for good.
        info = abi.Bytes()
        with self._handle.lock:  # A close frees what `info` points at.
            library().kvf_agent_info(self._handle.id, info)
            return info.copy()

    def _place_of(self, descriptors: DescriptorList) -> Place:
        registration = self._regions.get(descriptors.first_region)
        return registration.place if registration else Place()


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
        self._handle = Handle("region", library().kvf_region_release, parent=agent._handle)
        self._handle.held.append(owner)
        library().kvf_region_register(
            agent._handle.id, address, length, place.to_abi(), self._handle.raw
        )
        self.id, self.address, self.length = self._handle.raw.value, address, length
        agent._regions[self.id] = _Registration(self._handle, place, writable)

    def spans(self, offsets: npt.ArrayLike, lengths: npt.ArrayLike) -> Spans:
        return _descriptors.spans(self.id, offsets, lengths)

    def close(self) -> None:
        """Cancels the writes from it, closes the grants over it, and lets go of it."""
        super().close()
        self._agent._regions.pop(self.id, None)


class Grant(Closeable):
    """Leave to write. Nothing lands once it has been closed or dropped.

    Attributes:
        token: 16 bytes, for the writer.
    """

    def __init__(self, agent: Agent, allowed: DescriptorList, ready: ReadyLike) -> None:
        self._agent = agent
        self._handle = Handle("grant", library().kvf_grant_close, parent=agent._handle)
        token = abi.Token()
        library().kvf_grant_open(
            agent._handle.id,
            _arguments.pointer(allowed.spans, abi.Span),
            len(allowed.spans),
            _ready.resolve(ready, agent._place_of(allowed), self._handle),
            self._handle.raw,
            token,
        )
        self.token = bytes(token)

    def bind(self, label: str | Buffer, destination: Descriptors) -> None:
        """Has writes that carry `label` land in `destination`."""
        library().kvf_grant_bind(
            self._handle.id,
            _label(label),
            DescriptorList("destination", destination).to_abi(),
        )

    def expect(self, *, timeout: float | None = None) -> Op:
        """Succeeds with the oldest unclaimed write that had a notice, as its `aux`."""
        op = Op("arrival", self)
        library().kvf_grant_expect(self._handle.id, _arguments.timeout(timeout), op._handle.raw)
        return op


class Peer(Closeable):
    """An agent to write to. Closing cancels the writes made through it."""

    def __init__(self, agent: Agent, info: Buffer) -> None:
        self._agent = agent
        self._handle = Handle("peer", library().kvf_peer_release, parent=agent._handle)
        library().kvf_peer_add(agent._handle.id, blob("info", info), self._handle.raw)

    def write(
        self,
        token: Buffer,
        source: Descriptors,
        destination: Descriptors = (),
        *,
        label: str | Buffer = b"",
        notice: Buffer = b"",
        timeout: float | None = None,
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
    ) -> Op:
        """Starts a write. The source must not change until the outcome.

        Args:
            token: Of the peer's grant.
            destination: As many bytes as the source, in the peer's regions.
            label: Instead of `destination`: see `Grant.bind`.
            notice: Up to 1 MiB: see `Grant.expect`.
        """
        op = Op("write", self)
        sources = DescriptorList("source", source)
        arguments = abi.WriteArgs(
            token=_token(token),
            source=sources.to_abi(),
            destination=DescriptorList("destination", destination).to_abi(),
            label=_label(label),
            notice=blob("notice", notice),
            ready=_ready.resolve(ready, self._agent._place_of(sources), op._handle),
            timeout=_arguments.timeout(timeout),
            priority=_arguments.priority(priority),
            bytes_per_second=_arguments.rate(bytes_per_second),
        )
        library().kvf_write(self._handle.id, arguments, op._handle.raw)
        return op


def _label(label: str | Buffer) -> abi.Bytes:
    encoded = _arguments.text("label", label) if isinstance(label, str) else label
    return blob("label", encoded)


def _token(token: Buffer) -> abi.Token:
    data = token if isinstance(token, bytes) else blob("token", token).copy()
    if len(data) != ctypes.sizeof(abi.Token):
        raise Error(f"a token has {ctypes.sizeof(abi.Token)} bytes, not {len(data)}")
    return abi.Token.from_buffer_copy(data)
