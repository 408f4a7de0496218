"""One rank's sessions, by the engine's own request ids, for a step loop."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Hashable
from typing import Generic, Literal, TypeAlias, TypeVar

from . import _arguments
from ._arguments import Buffer, Priority
from ._blocks import RequestBlocks
from ._errors import Code, Error
from ._leases import Leases
from ._queue import Queue
from ._ready import Ready, ReadyLike
from ._result import Result, Timings
from ._session import Interval, Session
from ._ticket import Ticket
from ._transceiver import Transceiver

Key = TypeVar("Key", bound=Hashable)
Kind: TypeAlias = Literal["send", "receive", "decline"]

_NO_TIME = Timings(*(0.0 for _ in dataclasses.fields(Timings)))


@dataclasses.dataclass(frozen=True)
class Finished(Generic[Key]):
    """A request's outcome on this rank. kvferry has let go of its blocks."""

    request: Key
    kind: Kind
    result: Result


class SessionTable(Generic[Key]):
    """Starts sessions for an engine's requests, and reports each exactly once.

    Work that the library refuses is reported as failed like any other, so one bad
    request cannot raise into the step loop. Use it from one thread.
    """

    def __init__(self, node: Transceiver) -> None:
        self._node = node
        self._queue: Queue[Session] = Queue()
        self._owners: dict[Session, tuple[Key, Kind]] = {}
        self._live: dict[Key, set[Session]] = {}
        self._refused: list[Finished[Key]] = []
        self._spoilt: dict[Session, Error] = {}  # Sends that had a slice refused.
        self._leases = Leases(node)

    def send(
        self,
        request: Key,
        ticket: Ticket,
        blocks: RequestBlocks | None,
        *,
        timeout: float | None = None,
        bytes_per_second: float | None = None,
        first_token: int = 0,
        aux: Buffer = b"",
        sliced: bool = False,
        ready: ReadyLike = None,
        priority: Priority = "normal",
    ) -> Session | None:
        """Offers the ticket's cache. If that is refused, its receivers are told.

        The arguments are those of `Transceiver.send`. Returns the session, which any thread
        may extend, or None if it was refused. The table closes it.
        """
        started = self._start(
            request,
            "send",
            lambda: self._node.send(
                ticket.id,
                blocks,
                ticket.tokens,
                timeout=timeout,
                first_token=first_token,
                aux=aux,
                sliced=sliced,
                ready=ready,
                priority=priority,
                bytes_per_second=bytes_per_second,
            ),
        )
        if not isinstance(started, Error):
            return started
        if not self._node.closed:
            self._node.cancel(ticket.id, started.message)
        return None

    def send_slice(
        self,
        request: Key,
        layers: Interval = None,
        tokens: Interval = None,
        *,
        blocks: RequestBlocks | None = None,
        last: bool = False,
        aux: Buffer = b"",
        ready: ReadyLike = None,
    ) -> None:
        """As `Session.send_slice`, if the request's send goes on. A refusal fails the send."""
        for session in self._live.get(request, ()):
            if self._owners[session][1] != "send" or session in self._spoilt:
                continue
            try:
                session.send_slice(layers, tokens, blocks=blocks, last=last, aux=aux, ready=ready)
            except Error as refusal:
                self._spoilt[session] = refusal
                session.cancel(refusal.message)

    def finish(self, request: Key, aux: Buffer = b"") -> None:
        """Says that no slice follows, and gives `aux`."""
        self.send_slice(request, (0, 0), (0, 0), last=True, aux=aux, ready=Ready.now())

    def expect(self, request: Key, ticket: Ticket, *, lease: float = 30) -> None:
        """Notes the ticket of a request that has no blocks here yet.

        Until the ticket is received or declined, `poll` has its senders keep the cache
        for `lease` seconds ahead, and `cancel` tells them to drop it. The renewals stop after
        five minutes. It is no session, so nothing is reported for it.
        """
        _arguments.timeout(lease)
        # The receive will report whatever is wrong with the ticket.
        with contextlib.suppress(Error):
            self._leases.add(request, ticket, lease)

    def receive(
        self,
        request: Key,
        ticket: Ticket,
        blocks: RequestBlocks,
        *,
        first_token: int = 0,
        timeout: float | None = None,
        ready: ReadyLike = None,
    ) -> Session | None:
        """Asks for the ticket's cache. If that is refused, the ticket is declined.

        The arguments are those of `Transceiver.receive`. Returns the session, for waiting
        on its layers, or None if it was refused. The table closes it.
        """
        expected = self._leases.remove_ticket(ticket)
        started = self._start(
            request,
            "receive",
            lambda: self._node.receive(
                ticket.id,
                ticket.peers,
                blocks,
                ticket.tokens,
                timeout=timeout,
                first_token=first_token,
                ready=ready,
                incarnations=ticket.incarnations,
            ),
        )
        if isinstance(started, Error):
            self.decline(request, ticket)
            return None
        if expected:
            started.extend(timeout)  # The last renewal, which covers the transfer.
        return started

    def decline(self, request: Key, ticket: Ticket) -> None:
        """Asks for nothing, so that the senders finish. Every receiving rank must."""
        self._leases.remove_ticket(ticket)
        nothing: RequestBlocks = {name: [] for name in self._node._groups}
        self._start(
            request,
            "decline",
            lambda: self._node.receive(
                ticket.id,
                ticket.peers,
                nothing,
                ticket.tokens,
                first_token=ticket.tokens,
                incarnations=ticket.incarnations,
            ),
        )

    def fail(
        self, request: Key, kind: Kind, message: str, code: Code = Code.INVALID_ARGUMENT
    ) -> None:
        """Has `poll` report work that could not start, as for a malformed ticket."""
        result = Result(code, message, 0, b"", "", _NO_TIME, Error(message, code).retryable)
        self._refused.append(Finished(request, kind, result))

    def cancel(self, request: Key, reason: str = "") -> None:
        """Stops the request's sessions, which `poll` still reports, or its expected offer."""
        ticket = self._leases.remove_request(request)
        if ticket is not None and not self._node.closed:
            self._node.cancel_remote_send(ticket.id, ticket.peers, reason)
        for session in self._live.get(request, ()):
            session.cancel(reason)

    def extend(self, request: Key, timeout: float | None) -> None:
        """As `Session.extend`, for the request's sessions, if it has any."""
        for session in self._live.get(request, ()):
            session.extend(timeout)

    def poll(self, timeout: float | None = 0) -> list[Finished[Key]]:
        """What has finished since the last call, after waiting up to `timeout` for any."""
        sessions = self._wait(0 if self._refused else timeout)
        finished, self._refused = self._refused, []
        for session in sessions:
            request, kind = self._owners.pop(session)
            self._live[request].remove(session)
            if not self._live[request]:
                del self._live[request]
            result, refusal = session.wait(), self._spoilt.pop(session, None)
            if refusal is not None and result.code == Code.CANCELLED:
                result = dataclasses.replace(result, code=refusal.code, message=refusal.message)
            finished.append(Finished(request, kind, result))
            session.close()
        return finished

    def fileno(self) -> int:
        """A descriptor that is readable while a session has ended and `poll` has yet to say so.

        Work that was refused does not show here, so poll after starting any.
        """
        return self._queue.fileno()

    def __len__(self) -> int:
        """How many outcomes `poll` has yet to report."""
        return len(self._owners) + len(self._refused)

    def _wait(self, timeout: float | None) -> list[Session]:
        left = math.inf if timeout is None else _arguments.seconds("timeout", timeout)
        deadline = time.monotonic() + left
        while (renewal := self._leases.renew_due()) < left:
            if sessions := self._queue.poll(renewal):
                return sessions
            left = max(deadline - time.monotonic(), 0)
        return self._queue.poll(None if left == math.inf else left)

    def _start(self, request: Key, kind: Kind, start: Callable[[], Session]) -> Session | Error:
        try:
            session = start()
        except Error as refusal:
            self.fail(request, kind, refusal.message, refusal.code)
            return refusal
        self._owners[self._queue.add(session)] = (request, kind)
        self._live.setdefault(request, set()).add(session)
        return session
