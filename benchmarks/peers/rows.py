"""The rows of the table, and the ratio that each aims for, to the fastest peer that posts spans."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from .workloads import MODEL_SPAN, HeadSplit, ModelCache, Shuffled, Workload

KIB, MIB = 1 << 10, 1 << 20
PATHS = {"host": "Same host", "tcp": "Loopback TCP", "1gbit": "1 Gbit/s", "5gbit": "5 Gbit/s"}
# These are loopback too, shaped by `tc tbf`. Each moves so many bytes.
SHAPED = {"1gbit": 96 * MIB, "5gbit": 256 * MIB}

# Name: title, span length, bytes a transfer, and the target on each path.
_SPANS = {
    "256B": ("256 B spans", 256, 32 * MIB, (25, 35)),
    "4KiB": ("4 KiB spans", 4 * KIB, 256 * MIB, (5, 9)),
    "32KiB": ("32 KiB spans", 32 * KIB, 256 * MIB, (2, 1.5)),
    "1MiB": ("1 MiB spans", MIB, 256 * MIB, (1.5, 1)),
}
_LATENCY_TARGET = 1.25
_CONCURRENT = 64
_TRACE_TARGET = 10
_MODEL_TARGET, FP8_TARGET = 1.3, 1.9
KINDS = (*_SPANS, "latency", "p99", "trace", "model")


@dataclasses.dataclass(frozen=True)
class Row:
    """`target` is the least ratio of rates, or else the greatest ratio of times."""

    path: str
    kind: str
    title: str
    workload: Workload
    target: float

    @property
    def is_time(self) -> bool:
        return self.kind in ("latency", "p99")

    @property
    def name(self) -> str:
        return f"{self.path}/{self.kind}"


def all_rows(pool_size: int, shrink: int, trace: HeadSplit | None, cache: Path | None) -> list[Row]:
    rows = []
    for column, path in enumerate(("host", "tcp")):
        for kind, (title, length, size, targets) in _SPANS.items():
            spans = Shuffled(pool_size, length, max(size // shrink // length, 1))
            rows.append(Row(path, kind, title, spans, targets[column]))
        writes = Shuffled(pool_size, 64 * KIB, spans=1, count=max(200 // shrink, 5))
        rows.append(Row(path, "latency", "one 64 KiB write", writes, _LATENCY_TARGET))
        bursts = Shuffled(
            pool_size,
            32 * KIB // min(shrink, 64),
            8 * _CONCURRENT,
            max(16 // shrink, 2),
            _CONCURRENT,
        )
        rows.append(Row(path, "p99", f"p99 of {_CONCURRENT} at once", bursts, 1))
        if trace:
            rows.append(Row(path, "trace", "trace, TP 2→4", trace, _TRACE_TARGET))
    if cache:
        for path, size in SHAPED.items():
            model = ModelCache(
                pool_size, MODEL_SPAN, max(size // shrink // MODEL_SPAN, 1), file=cache
            )
            rows.append(Row(path, "model", "a model's cache", model, _MODEL_TARGET))
    return rows


def select(rows: list[Row], wanted: list[str]) -> list[Row]:
    """Keeps the rows that `wanted` names by path, by kind, or as path/kind."""
    for name in wanted:
        if not any(name in (row.path, row.kind, row.name) for row in rows):
            hint = "it needs --trace" if name.endswith("trace") else "see --help"
            if name.endswith(("model", *SHAPED)):
                hint = "it needs --cache"
            raise ValueError(f"there is no row {name!r}: {hint}")
    return [row for row in rows if {row.path, row.kind, row.name} & set(wanted)]
