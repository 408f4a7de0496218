"""Keeps offers alive at their senders, while their requests wait here for blocks."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Hashable

from ._ticket import Ticket
from ._transceiver import Transceiver

# So that a lease survives a few renewals that come late.
_RENEWALS_PER_LEASE = 6
# Seconds. Two engines whose blocks are all held for each other would renew for ever.
_LONGEST_WAIT = 300


@dataclasses.dataclass
class _Lease:
    request: Hashable
    ticket: Ticket
    seconds: float
    since: float
    due: float = 0


class Leases:
    def __init__(self, node: Transceiver) -> None:
        self._node = node
        self._by_id: dict[str, _Lease] = {}
        self._by_request: dict[Hashable, _Lease] = {}
        self._next_due = math.inf

    def add(self, request: Hashable, ticket: Ticket, seconds: float) -> None:
        """Raises `Error` if the library refuses the ticket or the time."""
        lease = _Lease(request, ticket, seconds, time.monotonic())
        self._renew(lease, lease.since)
        self.remove_request(request)
        self.remove_ticket(ticket)
        self._by_id[ticket.id] = self._by_request[request] = lease

    def remove_ticket(self, ticket: Ticket) -> bool:
        lease = self._by_id.pop(ticket.id, None)
        if lease is not None:
            del self._by_request[lease.request]
        return lease is not None

    def remove_request(self, request: Hashable) -> Ticket | None:
        lease = self._by_request.pop(request, None)
        return None if lease is None else self._by_id.pop(lease.ticket.id).ticket

    def renew_due(self) -> float:
        """Returns the seconds until it is to be called again."""
        now = time.monotonic()
        if now >= self._next_due:
            self._next_due = math.inf
            for lease in () if self._node.closed else list(self._by_id.values()):
                if now - lease.since >= max(_LONGEST_WAIT, lease.seconds):
                    self.remove_request(lease.request)
                    continue
                if now >= lease.due:
                    self._renew(lease, now)
                self._next_due = min(self._next_due, lease.due)
        return self._next_due - now

    def _renew(self, lease: _Lease, now: float) -> None:
        self._node.extend_remote_send(lease.ticket.id, lease.ticket.peers, lease.seconds)
        lease.due = now + lease.seconds / _RENEWALS_PER_LEASE
        self._next_due = min(self._next_due, lease.due)
