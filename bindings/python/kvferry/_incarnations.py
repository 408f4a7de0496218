"""The numbers that tell a transceiver from an earlier or a later one at its address."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable
from typing import TypeAlias

from ._arguments import unsigned, wrong_type
from ._core import Handle
from ._errors import Error

# The number, or a ticket's text for it. 0 means any.
Incarnation: TypeAlias = int | str

# Text, since a router that turns numbers into floats would round 64 bits.
TEXT = re.compile(r"[0-9a-f]{16}")

_opened: weakref.WeakValueDictionary[tuple[str, int], Handle] = weakref.WeakValueDictionary()


def note_opened(address: str, incarnation: int, handle: Handle) -> None:
    _opened[address, incarnation] = handle


def of_this_process(addresses: Iterable[str]) -> list[int]:
    """For each address, that of the one transceiver that is open there, or else 0."""
    found: dict[str, int] = {}
    for reference in _opened.valuerefs():  # A copy, so other threads may open more.
        handle = reference()
        if handle is not None and not handle.closed and not handle.inherited:
            address, incarnation = reference.key
            found[address] = 0 if address in found else incarnation
    return [found.get(address, 0) for address in addresses]


def numbers(given: Incarnation | Iterable[Incarnation], peers: int) -> list[int]:
    """One for each peer, or none at all."""
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if listed and len(listed) != peers:
        raise Error(f"there are {len(listed)} incarnations for {peers} peers")
    return [_number(one) for one in listed]


def _number(incarnation: Incarnation) -> int:
    if not isinstance(incarnation, str):
        return unsigned("an incarnation", incarnation)
    if not TEXT.fullmatch(incarnation):
        raise wrong_type("an incarnation", "an integer or 16 hexadecimal digits", incarnation)
    return int(incarnation, 16)
