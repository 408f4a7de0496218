"""Picks each contender's setting for each row, then runs them all in turn."""

from __future__ import annotations

import dataclasses
import statistics
import sys
import time
from typing import TypeAlias

from . import settings
from .pair import Pair, RunError, Sample
from .rows import Row
from .settings import Contender, Setting
from .workloads import Workload

# Each setting's best rate in GB/s, or why it failed.
Trials: TypeAlias = dict[str, float | str]

# How many of the fastest settings each pass tries. The first pass is a cold one.
_TRIAL_PASSES = (sys.maxsize, sys.maxsize, 3)
# A run this long is repeated less, so that the others get more rounds.
_SLOW_SECONDS, _SLOW_ROUNDS = 3, 3


@dataclasses.dataclass
class Entry:
    """One contender on one row. `trials` are shortened, and `finals` are at full size."""

    row: Row
    contender: Contender
    setting: Setting | None = None
    trials: Trials = dataclasses.field(default_factory=dict)
    finals: Trials = dataclasses.field(default_factory=dict)
    samples: list[Sample] = dataclasses.field(default_factory=list)
    absent: str | None = None
    failure: str | None = None

    @property
    def running(self) -> bool:
        return not (self.absent or self.failure)

    @property
    def wants_round(self) -> bool:
        slow = sum(sum(sample.seconds) > _SLOW_SECONDS for sample in self.samples)
        return self.running and slow < _SLOW_ROUNDS


class Contest:
    def __init__(self, rows: list[Row], pairs: dict[str, Pair]) -> None:
        self._rows, self._pairs = rows, pairs
        self._began = time.monotonic()
        self._broken: dict[tuple[str, str], str] = {}
        self.rounds = 0
        self.entries = [
            Entry(row, contender, absent=settings.why_absent(row, library))
            for row in rows
            for library in pairs
            for contender in settings.contenders(row, library)
        ]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def run(self, rounds: int, budget: float) -> None:
        """Stops early, after at least one round, rather than pass `budget` seconds."""
        try:
            for library in self._pairs:
                self._qualify(library)
            last = 0.0
            while self.rounds < rounds and (not self.rounds or self.seconds + last < budget):
                self._say(f"round {self.rounds + 1} of {rounds}")
                began = self.seconds
                self._run_round()
                last = self.seconds - began
        finally:
            for pair in self._pairs.values():
                pair.stop()

    def _qualify(self, library: str) -> None:
        self._say(f"trying the settings of {library}")
        entries = [e for e in self.entries if e.contender.library == library and e.running]
        try:
            if entries:
                self._pairs[library].start()
        except RunError as error:
            for entry in entries:
                self._fail(entry, f"could not start: {error}")
        for entry in entries:
            if entry.running:
                self._choose_setting(entry)

    def _choose_setting(self, entry: Entry) -> None:
        """Trials also warm the connections up. They count toward no figure."""
        whole, short = entry.row.workload, entry.row.workload.shortened()
        if entry.contender.library == "nixl_pack":  # Its pieces overlap only in a long transfer.
            short = entry.row.workload.shortened(most_spans=1 << 17)
        ranked = entry.contender.settings
        for kept in _TRIAL_PASSES:
            ranked = self._rank(entry, ranked[:kept], short, entry.trials) + ranked[kept:]
        # A setting that wins with a short list may not with a long one.
        if ranked and whole.size / float(entry.trials[str(ranked[0])]) / 1e9 < _SLOW_SECONDS:
            ranked = self._rank(entry, ranked[:2], whole, entry.finals) + ranked[2:]
        if ranked:
            entry.setting = ranked[0]
        else:
            self._fail(entry, str(next(iter((entry.trials | entry.finals).values()))))

    def _rank(
        self, entry: Entry, tried: list[Setting], workload: Workload, record: Trials
    ) -> list[Setting]:
        """Fastest first. A setting that hangs or fails is left out, on later rows too."""
        library, working = entry.contender.library, []
        for setting in tried:
            name = str(setting)
            if (library, name) in self._broken:
                record[name] = self._broken[library, name]
                continue
            try:
                sample = self._pairs[library].run(entry.row.path, setting, workload, seed=0)
            except RunError as error:
                self._say(f"{entry.row.name}, {entry.contender.name}, {name}: {error}")
                record[name] = self._broken[library, name] = f"on {entry.row.name}: {error}"
                continue
            rate = sample.size / len(sample.seconds) / statistics.median(sample.seconds) / 1e9
            record[name] = max(rate, float(record.get(name, 0)))
            working.append(setting)
        return sorted(working, key=lambda setting: -float(record[str(setting)]))

    def _run_round(self) -> None:
        self.rounds += 1
        for row in self._rows:
            running = [entry for entry in self.entries if entry.row is row and entry.wants_round]
            first = self.rounds % max(len(running), 1)
            for entry in running[first:] + running[:first]:
                assert entry.setting
                pair = self._pairs[entry.contender.library]
                try:
                    entry.samples.append(
                        pair.run(row.path, entry.setting, row.workload, seed=self.rounds)
                    )
                except RunError as error:
                    self._fail(entry, f"round {self.rounds}: {error}")

    def _fail(self, entry: Entry, reason: str) -> None:
        entry.failure = reason
        self._say(f"{entry.row.name}, {entry.contender.name}: {reason}")

    def _say(self, text: str) -> None:
        print(f"[{self.seconds:5.1f} s] {text}", file=sys.stderr)
