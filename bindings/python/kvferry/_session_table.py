"""One rank's sessions, by the engine's own request ids, for a step loop."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Generic, Literal, TypeAlias, TypeVar

from ._blocks import RequestBlocks
from ._errors import Code, Error
from ._queue import Queue
from ._result import Result, Timings
from ._session import Session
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

    def send(
        self,
        request: Key,
        ticket: Ticket,
        blocks: RequestBlocks,
        *,
        timeout: float | None = None,
        bytes_per_second: float | None = None,
    ) -> None:
        """Offers the ticket's cache. If that is refused, its receivers are told."""
        refusal = self._start(
            request,
            "send",
            lambda: self._node.send(
                ticket.id, blocks, ticket.tokens, timeout=timeout, bytes_per_second=bytes_per_second
            ),
        )
        if refusal is not None and not self._node.closed:
            self._node.cancel(ticket.id, refusal.message)

    def receive(self, request: Key, ticket: Ticket, blocks: RequestBlocks) -> None:
        """Asks for the ticket's cache. If that is refused, the ticket is declined."""
        refusal = self._start(
            request,
            "receive",
            lambda: self._node.receive(
                ticket.id, ticket.peers, blocks, ticket.tokens, incarnations=ticket.incarnations
            ),
        )
        if refusal is not None:
            self.decline(request, ticket)

    def decline(self, request: Key, ticket: Ticket) -> None:
        """Asks for nothing, so that the senders finish. Every receiving rank must."""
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
        """Stops the request's sessions, if it has any. `poll` still reports them."""
        for session in self._live.get(request, ()):
            session.cancel(reason)

    def poll(self, timeout: float | None = 0) -> list[Finished[Key]]:
        """What has finished since the last call, after waiting up to `timeout` for any."""
        sessions = self._queue.poll(0 if self._refused else timeout)
        finished, self._refused = self._refused, []
        for session in sessions:
            request, kind = self._owners.pop(session)
            self._live[request].remove(session)
            if not self._live[request]:
                del self._live[request]
            finished.append(Finished(request, kind, session.wait()))
            session.close()
        return finished

    def __len__(self) -> int:
        """How many outcomes `poll` has yet to report."""
        return len(self._owners) + len(self._refused)

    def _start(self, request: Key, kind: Kind, start: Callable[[], Session]) -> Error | None:
        try:
            session = start()
        except Error as refusal:
            self.fail(request, kind, refusal.message, refusal.code)
            return refusal
        self._owners[self._queue.add(session)] = (request, kind)
        self._live.setdefault(request, set()).add(session)
        return None
