"""A process's memory, and the check that the right bytes reached it."""

from __future__ import annotations

import contextlib
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from .workloads import Transfer, Words

_HUGE_PAGE = 2 << 20
_STEP_WORDS = 1 << 15
# Odd, so that every word of a source differs from every other, and from zero.
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _pattern(first_words: Words, count: int) -> Words:
    """A row of `count` words of the source for each starting index."""
    return first_words[:, None] * _MIX + np.arange(1, count + 1, dtype=np.uint64) * _MIX


class Pool:
    """Touched huge pages: patterned at a sender, and zero at a receiver."""

    def __init__(self, size: int, patterned: bool) -> None:
        mapping = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE)
        mapping.madvise(mmap.MADV_HUGEPAGE)
        mapped = np.frombuffer(mapping, np.uint8)
        self.bytes = mapped[-mapped.ctypes.data % _HUGE_PAGE :][:size]
        self.address: int = self.bytes.ctypes.data
        self.size = size
        self._words = self.bytes.view(np.uint64)
        if patterned:
            rows = self._words.reshape(-1, _STEP_WORDS)
            first = _pattern(np.zeros(1, np.uint64), _STEP_WORDS)
            np.add(np.arange(len(rows), dtype=np.uint64)[:, None] * _STEP_WORDS * _MIX, first, rows)
        else:
            self._words.fill(0)

    def verify_and_clear(self, transfer: Transfer) -> None:
        """Compares every byte, and zeroes it so that it cannot pass for a later transfer's."""
        width = transfer.length // 8
        slots = self._words.reshape(-1, width)
        step = max(_STEP_WORDS // width, 1)
        for first in range(0, len(transfer.source), step):
            part = slice(first, first + step)
            landed = (transfer.destination[part] // transfer.length).astype(np.intp)
            if not np.array_equal(slots[landed], _pattern(transfer.source[part] // 8, width)):
                raise RuntimeError(f"wrong bytes landed, in or after span {first}")
            slots[landed] = 0

    @contextlib.contextmanager
    def holding(self, transfer: Transfer, contents: npt.NDArray[np.uint16]) -> Iterator[None]:
        """Puts a row of `contents` in each of the source's spans, for a while."""
        slots = self.bytes.view(np.uint16).reshape(-1, transfer.length // 2)
        chosen = transfer.source // transfer.length
        patterned, slots[chosen] = slots[chosen], contents
        yield
        slots[chosen] = patterned

    def verify_contents_and_clear(self, transfer: Transfer, contents: npt.NDArray[Any]) -> None:
        """A row that is shorter than a span lies at its start."""
        slots, chosen = (
            self.bytes.reshape(-1, transfer.length),
            transfer.destination // transfer.length,
        )
        expected = contents.view(np.uint8)
        if not np.array_equal(slots[chosen, : expected.shape[1]], expected):
            raise RuntimeError("wrong bytes landed")
        slots[chosen] = 0

    def huge_share(self) -> float:
        """How much of the pool the kernel really put on huge pages."""
        maps = Path("/proc/self/smaps").read_text()
        pattern = r"^([0-9a-f]+)-([0-9a-f]+) .*?^AnonHugePages: +(\d+) kB"
        for start, end, kib in re.findall(pattern, maps, re.MULTILINE | re.DOTALL):
            if int(start, 16) <= self.address < int(end, 16):
                return min(int(kib) * 1024 / self.size, 1.0)
        return 0.0
