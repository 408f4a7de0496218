"""One rank, which sends and receives requests' caches."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable

from . import _abi as abi
from . import _arguments, _blocks, _incarnations, _log, _ready
from ._arguments import Buffer, OptionValue, Priority, text, unsigned
from ._blocks import RequestBlocks
from ._cache import KvCache
from ._drain import wait_until_drained
from ._errors import Error
from ._handle import Closeable, Handle
from ._incarnations import Incarnation
from ._library import decode, library
from ._op import Op
from ._ready import Ready, ReadyLike
from ._result import Stats, read_metrics, read_stats
from ._session import Session


class Transceiver(Closeable):
    """Serves one rank's cache. Keywords are options: see docs/options.md.

    It keeps the cache's tensors alive until it closes. Closing cancels every
    session, and each has its outcome on return. Any thread may use it.

    Attributes:
        address: "host:port", for the other side's `peers`.
        incarnation: A random number that tells it from others that have had its address.
    """

    def __init__(self, cache: KvCache, **options: OptionValue) -> None:
        if not isinstance(cache, KvCache):
            raise _arguments.wrong_type("cache", "a kvferry.KvCache", cache)
        _log.connect()
        self._handle = Handle("transceiver", library().kvf_transceiver_close, close_at_exit=True)
        self._handle.held.extend(cache._owners)
        self._place = cache._place
        self._writable = cache._writable
        self._groups = [group.name for group in cache.groups]
        library().kvf_transceiver_open(cache._abi, *_arguments.options(options), self._handle.raw)
        address = ctypes.c_char_p()
        library().kvf_transceiver_address(self._handle.id, address)
        self.address = decode(address.value)
        incarnation = ctypes.c_uint64()
        library().kvf_transceiver_incarnation(self._handle.id, incarnation)
        self.incarnation = incarnation.value
        _incarnations.note_opened(self.address, self.incarnation, self._handle)

    def send(
        self,
        id: str,
        blocks: RequestBlocks,
        tokens: int,
        *,
        timeout: float | None = None,
        first_token: int = 0,
        aux: Buffer = b"",
        sliced: bool = False,
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
    ) -> Session:
        """Offers a request's cache, which must not change until the outcome.

        Args:
            id: Names this attempt, on both sides.
            timeout: In seconds. By default, the `timeout` option.
            first_token: The first token that this rank still holds.
            aux: Up to 1 MiB to go with the cache, such as the first token.
            sliced: Nothing moves until `Session.send_slice`.
            ready: A CUDA stream or event to wait for. By default, the current stream.
            bytes_per_second: A cap on the session's rate.
        """
        session = Session(id, self, self._place)
        if sliced and ready is None:
            ready = Ready.now()
        arguments = abi.SendArgs(
            id=text("id", id),
            blocks=_blocks.to_abi(blocks, self._groups, first_token),
            group_count=len(self._groups),
            tokens=unsigned("tokens", tokens),
            sliced=bool(sliced),
            aux=_arguments.blob("aux", aux),
            ready=_ready.resolve(ready, self._place, session._handle),
            timeout=_arguments.timeout(timeout),
            priority=_arguments.priority(priority),
            bytes_per_second=_arguments.rate(bytes_per_second),
        )
        library().kvf_send(self._handle.id, arguments, session._handle.raw)
        return session

    def receive(
        self,
        id: str,
        peers: str | Iterable[str],
        blocks: RequestBlocks,
        tokens: int,
        *,
        timeout: float | None = None,
        first_token: int = 0,
        ready: ReadyLike = None,
        incarnations: Incarnation | Iterable[Incarnation] = (),
    ) -> Session:
        """Asks for a request's cache, before or after it is offered.

        Args:
            id: Names this attempt, on both sides.
            peers: Every sending rank's address, in any order.
            timeout: In seconds. By default, the `timeout` option.
            first_token: The length of a prefix that this rank has already.
            ready: A CUDA stream or event to wait for. By default, the current stream.
            incarnations: For each of `peers`, the one that made the offer. If that
                rank has restarted, the receive then fails at once.
        """
        if not self._writable:
            raise Error("the cache has a read-only tensor, so it can only send")
        if isinstance(peers, str) or not isinstance(peers, Iterable):
            peers = [peers]
        addresses = [text("a peer's address", peer) for peer in peers]
        offered_by = _incarnations.numbers(incarnations, len(addresses))
        session = Session(id, self, self._place)
        arguments = abi.ReceiveArgs(
            id=text("id", id),
            peers=_arguments.array_of(ctypes.c_char_p, addresses),
            peer_count=len(addresses),
            blocks=_blocks.to_abi(blocks, self._groups, first_token),
            group_count=len(self._groups),
            tokens=unsigned("tokens", tokens),
            ready=_ready.resolve(ready, self._place, session._handle),
            timeout=_arguments.timeout(timeout),
            incarnations=_arguments.array_of(ctypes.c_uint64, offered_by) if offered_by else None,
        )
        library().kvf_receive(self._handle.id, arguments, session._handle.raw)
        return session

    def cancel(self, id: str, reason: str = "") -> None:
        """Cancels the sessions named `id`, or else the first that will be."""
        library().kvf_transceiver_cancel(
            self._handle.id, text("id", id), text("reason", reason) or None
        )

    def probe(self, address: str, *, timeout: float | None = None) -> Op:
        """Succeeds once the transceiver at `address` has answered on both planes.

        It spares the first session the wait for a connection, and compares no caches.
        """
        op = Op("probe", self)
        library().kvf_transceiver_probe(
            self._handle.id, text("address", address), _arguments.timeout(timeout), op._handle.raw
        )
        return op

    def drain(self, timeout: float | None = None) -> bool:
        """Refuses new sessions with `Code.DRAINING`, for good, and waits for the live ones.

        Returns whether closing would now lose nothing. It cancels nothing when
        `timeout` seconds have passed, and may be called again.
        """
        return wait_until_drained(library().kvf_transceiver_drain, self._handle, timeout)

    def stats(self) -> Stats:
        return read_stats(library().kvf_transceiver_stats, self._handle.id)

    def metrics(self) -> str:
        """The metrics of docs/operating.md, in Prometheus's text format."""
        return read_metrics(library().kvf_transceiver_metrics, self._handle.id)

    def __repr__(self) -> str:
        return f"<kvferry.Transceiver {self.address}{' closed' * self.closed}>"
