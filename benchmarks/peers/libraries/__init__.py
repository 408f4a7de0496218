"""One adapter for each library. A process imports only the one that it measures."""

from __future__ import annotations

import dataclasses
import time
from multiprocessing.connection import Connection
from typing import TypeVar, cast

import numpy as np

from ..pool import Pool
from ..workloads import Transfer, Words

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Side:
    """One of the two processes. `link` reaches the other, outside the library."""

    sends: bool
    pool: Pool
    link: Connection

    def exchange(self, ours: T) -> T:
        self.link.send(ours)
        return cast(T, self.link.recv())

    def offsets(self, transfer: Transfer) -> tuple[Words, Words]:
        """This side's, then the other's."""
        both = transfer.source, transfer.destination
        return both if self.sends else (both[1], both[0])


def addresses(base: int, offsets: Words) -> Words:
    return offsets + np.uint64(base)


class Endpoint:
    """One side of a connection. Both sides make the same calls, in this order.

    Attributes:
        leads: Nothing moves until this side acts, so the clock starts here.
        polls: The library advances only while it is called.
        contiguous: It is given as many bytes in one piece, in place of the spans.
        narrows: It lands bfloat16 as FP8, in the first half of each span.
        arrivals: At the receiver, when it knew of each of a transfer's concurrent requests.
    """

    leads: bool
    polls = False
    contiguous = False
    narrows = False

    def __init__(self, side: Side) -> None:
        self.side = side
        self.leads = side.sends
        self.arrivals: list[float] = []

    def note_arrival(self) -> None:
        self.arrivals.append(time.monotonic())

    def prepare(self, transfer: Transfer) -> None:
        """Untimed: puts the lists in the form that the library's API takes."""
        raise NotImplementedError

    def build(self) -> None:
        """Timed: the library's own work on the lists, where that is a separate call."""

    def move(self) -> None:
        """Timed: at the receiver, returns once it knows that everything has landed."""
        raise NotImplementedError

    def progress(self) -> None:
        """Keeps a library that `polls` going, for the other side's sake."""

    def release(self) -> None:
        """Untimed: drops what the transfer left."""
