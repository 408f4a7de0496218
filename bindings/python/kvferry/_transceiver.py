"""One rank, which sends and receives requests' caches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from . import _arguments, _blocks, _core, _incarnations, _log, _ready
from ._arguments import Buffer, OptionValue, Priority, text, unsigned
from ._blocks import RequestBlocks
from ._cache import KvCache
from ._drain import wait_until_drained
from ._errors import Error
from ._handle import Closeable
from ._incarnations import Incarnation
from ._offer import Offer
from ._op import Op
from ._ready import Ready, ReadyLike
from ._result import Stats
from ._session import Session


def _addresses(peers: str | Iterable[str]) -> list[bytes]:
    if isinstance(peers, str) or not isinstance(peers, Iterable):
        peers = [peers]
    return [text("a peer's address", peer) for peer in peers]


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
        self._place = cache._place
        self._writable = cache._writable
        self._groups = [group.name for group in cache.groups]
        self._handle, self.address, self.incarnation = _core.transceiver_open(
            cache._abi_groups,
            self._place.device,
            cache._abi_rank,
            cache._owners,
            _arguments.options(options),
        )
        _incarnations.note_opened(self.address, self.incarnation, self._handle)

    def send(
        self,
        id: str,
        blocks: RequestBlocks | None,
        tokens: int,
        *,
        timeout: float | None = None,
        first_token: int = 0,
        aux: Buffer = b"",
        sliced: bool = False,
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
        receivers: int = 1,
    ) -> Session:
        """Sends a request's cache, which must not change until the outcome.

        Args:
            id: Names this attempt, on both sides.
            blocks: None, for a sliced send whose slices bring their own.
            timeout: In seconds. By default, the `timeout` option.
            first_token: The first token that this rank still holds.
            aux: Up to 1 MiB to go with the cache, such as the first token.
            sliced: Nothing moves until `Session.send_slice`.
            ready: A CUDA stream or event to wait for. By default, the current stream.
            bytes_per_second: A cap on the session's rate.
            receivers: How many groups of ranks receive it. `Result.deliveries` then has
                the outcome of each. Groups of equally many ranks need the `instance` option.
        """
        if unsigned("receivers", receivers) == 0:
            raise Error("receivers must be 1 or more")
        if blocks is None and not sliced:
            raise _arguments.wrong_type("blocks", "integers, unless the send is sliced", blocks)
        if sliced and ready is None:
            ready = Ready.now()
        handle = _core.send(
            self._handle,
            text("id", id),
            [] if blocks is None else _blocks.to_abi(blocks, self._groups, first_token),
            unsigned("tokens", tokens),
            bool(sliced),
            _arguments.blob("aux", aux),
            _ready.resolve(ready, self._place),
            _arguments.timeout(timeout),
            _arguments.priority(priority),
            _arguments.rate(bytes_per_second),
            int(receivers),
        )
        return Session(handle, id, self, self._place, self._groups, first_token, sends=True)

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
        """Asks for a request's cache, before or after its send begins.

        Args:
            id: Names this attempt, on both sides.
            peers: Every sending rank's address, in any order.
            timeout: In seconds. By default, the `timeout` option.
            first_token: The length of a prefix that this rank has already.
            ready: A CUDA stream or event to wait for. By default, the current stream.
            incarnations: For each of `peers`, the one that began the send. If that
                rank has restarted, the receive then fails at once.
        """
        return self._ask("id", id, peers, blocks, tokens, timeout, first_token, ready, incarnations)

    def offer(
        self,
        key: str,
        blocks: RequestBlocks,
        tokens: int,
        *,
        lease: float | None = None,
        first_token: int = 0,
        aux: Buffer = b"",
        ready: ReadyLike = None,
        priority: Priority = "normal",
        bytes_per_second: float | None = None,
    ) -> Offer:
        """Lets any number of ranks `pull` these blocks, which must not change meanwhile.

        Keep what it returns, since dropping that ends the offer. The other arguments
        are as for `send`.

        Args:
            key: Names the blocks' contents, such as a hash of their tokens.
            lease: Seconds until the offer ends by itself. By default, the `timeout` option.
        """
        handle = _core.offer(
            self._handle,
            text("key", key),
            _blocks.to_abi(blocks, self._groups, first_token),
            unsigned("tokens", tokens),
            _arguments.blob("aux", aux),
            _ready.resolve(ready, self._place),
            _arguments.timeout(lease, "lease"),
            _arguments.priority(priority),
            _arguments.rate(bytes_per_second),
        )
        return Offer(handle, key, self)

    def pull(
        self,
        key: str,
        peers: str | Iterable[str],
        blocks: RequestBlocks,
        tokens: int,
        *,
        timeout: float | None = None,
        first_token: int = 0,
        ready: ReadyLike = None,
        incarnations: Incarnation | Iterable[Incarnation] = (),
    ) -> Session:
        """As `receive`, from what `peers` have on offer under `key`.

        It may be repeated, and `tokens` may be fewer than were offered. With no such
        offer it fails at once, with `Code.NOT_GRANTED`.
        """
        return self._ask(
            "key", key, peers, blocks, tokens, timeout, first_token, ready, incarnations
        )

    def _ask(
        self,
        by: Literal["id", "key"],
        name: str,
        peers: str | Iterable[str],
        blocks: RequestBlocks,
        tokens: int,
        timeout: float | None,
        first_token: int,
        ready: ReadyLike,
        incarnations: Incarnation | Iterable[Incarnation],
    ) -> Session:
        if not self._writable:
            raise Error("the cache has a read-only tensor, so it can only send")
        addresses = _addresses(peers)
        handle = _core.receive(
            self._handle,
            text(by, name),
            addresses,
            _incarnations.numbers(incarnations, len(addresses)),
            _blocks.to_abi(blocks, self._groups, first_token),
            unsigned("tokens", tokens),
            _ready.resolve(ready, self._place),
            _arguments.timeout(timeout),
            by == "key",
        )
        return Session(handle, name, self, self._place, self._groups)

    def cancel(self, id: str, reason: str = "") -> None:
        """Cancels the sessions named `id`, or else the first that will be."""
        _core.transceiver_cancel(self._handle, text("id", id), text("reason", reason))

    def cancel_remote_send(self, id: str, peers: str | Iterable[str], reason: str = "") -> None:
        """As `cancel`, and tells the senders even if no receive has begun here."""
        _core.transceiver_cancel_remote_send(
            self._handle, text("id", id), _addresses(peers), text("reason", reason)
        )

    def extend_remote_send(
        self, id: str, peers: str | Iterable[str], timeout: float | None
    ) -> None:
        """Has the senders keep `id` for `timeout` seconds more, before any receive here.

        It does not wait for them. One that has yet to send `id` ignores it.
        """
        _core.transceiver_extend_remote_send(
            self._handle, text("id", id), _addresses(peers), _arguments.timeout(timeout)
        )

    def probe(self, address: str, *, timeout: float | None = None) -> Op:
        """Succeeds once the transceiver at `address` has answered on both planes.

        It spares the first session the wait for a connection, and compares no caches.
        """
        seconds = _arguments.timeout(timeout)
        return Op(_core.transceiver_probe(self._handle, text("address", address), seconds), self)

    def drain(self, timeout: float | None = None) -> bool:
        """Refuses new sessions with `Code.DRAINING`, for good, and waits for the live ones.

        Returns whether closing would now lose nothing. It cancels nothing when
        `timeout` seconds have passed, and may be called again.
        """
        return wait_until_drained(_core.transceiver_drain, self._handle, timeout)

    def stats(self) -> Stats:
        return Stats(*_core.transceiver_stats(self._handle))

    def metrics(self) -> str:
        """The metrics of docs/operating.md, in Prometheus's text format."""
        return _core.transceiver_metrics(self._handle)

    def __repr__(self) -> str:
        return f"<kvferry.Transceiver {self.address}{' closed' * self.closed}>"
