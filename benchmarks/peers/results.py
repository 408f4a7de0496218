"""Reduces samples to the figures and ratios that are kept as JSON."""

from __future__ import annotations

import statistics
from typing import Any, TypeAlias

from .contest import Entry
from .rows import FP8_TARGET, PATHS, Row

Json: TypeAlias = dict[str, Any]

_POST_SPANS = ("nixl", "mooncake", "ucxx")


def summarize(row: Row, entries: list[Entry]) -> Json:
    figures = [figure for entry in entries if entry.row is row for figure in _figures(entry)]
    measured = sorted(
        (figure for figure in figures if "median" in figure),
        key=lambda figure: figure["median"],
        reverse=not row.is_time,
    )

    def best(*libraries: str, prepared: bool = False, lossy: bool = False) -> Json | None:
        alike = (f for f in measured if (f["prepared"], f["lossy"]) == (prepared, lossy))
        return next((f for f in alike if f["library"] in libraries), None)

    ours, posting = best("kvferry"), best(*_POST_SPANS)
    # The latency target is stated against NIXL.
    ratio = _ratio(ours, best("nixl") if row.kind == "latency" else posting)
    fastest = best("nixl_pack", *_POST_SPANS)
    met = _meets(row, ratio, _ratio(ours, best("nixl_pack")))
    link_or_peer = best("ceiling", "nixl_pack", *_POST_SPANS)
    with_fp8 = _ratio(best("kvferry", lossy=True), link_or_peer)
    if with_fp8 and (lossless := _ratio(ours, link_or_peer)):
        met = lossless >= row.target and with_fp8 >= FP8_TARGET
    return {
        "name": row.name,
        "title": f"{PATHS[row.path]}, {row.title}",
        "workload": row.workload.describe(),
        "unit": "µs" if row.is_time else "GB/s",
        "figures": figures,
        "ours": ours and ours["name"],
        "fastest_peer": fastest and fastest["name"],
        "ratio_to_fastest": _ratio(ours, fastest),
        "ratio_to_posting": _ratio(ours, posting),
        "ratio_to_pack": _ratio(ours, best("nixl_pack")),
        "ratio_to_prepared": _ratio(best("kvferry", prepared=True), best("nixl", prepared=True)),
        "ratio_to_nixl": _ratio(ours, best("nixl")),
        "ratio_to_ceiling": _ratio(ours, best("ceiling")),
        "ratio_with_fp8": with_fp8,
        "target": row.target,
        "met": met,
    }


def _meets(row: Row, ratio: float | None, to_pack: float | None) -> bool | None:
    """Besides its own target, each row is to be level with NIXL + pack."""
    if ratio is None:
        return None
    if row.is_time:
        return ratio <= row.target and (to_pack or 1) <= 1
    return ratio >= row.target and (to_pack or 1) >= 1


def _ratio(ours: Json | None, theirs: Json | None) -> float | None:
    return ours["median"] / theirs["median"] if ours and theirs else None


def _figures(entry: Entry) -> list[Json]:
    who: Json = {
        "name": entry.contender.name,
        "library": entry.contender.library,
        "prepared": entry.contender.prepared,
        "lossy": entry.contender.lossy,
    }
    tried = {"trials": entry.trials, "finals": entry.finals}
    if not entry.running:
        return [who | {"absent": entry.absent, "failure": entry.failure} | tried]
    samples = entry.samples
    cpu = statistics.median(sample.cpu_seconds / sample.size * 1e9 for sample in samples)
    figures = [
        who
        | _spread(entry, [sample.request_seconds for sample in samples])
        | {"cpu_seconds_per_gb": cpu, "setting": str(entry.setting)}
        | tried
    ]
    if entry.contender.library == "nixl" and entry.row.kind != "p99":
        once_built = _spread(entry, [sample.seconds_once_built for sample in samples])
        figures.append(who | {"name": "NIXL prepared", "prepared": True} | once_built)
    return figures


def _spread(entry: Entry, rounds: list[list[float]]) -> Json:
    if entry.row.kind == "latency":
        values = [statistics.median(seconds) * 1e6 for seconds in rounds]
    elif entry.row.kind == "p99":
        values = [
            statistics.quantiles(seconds, n=100, method="inclusive")[-1] * 1e6 for seconds in rounds
        ]
    else:
        values = [entry.samples[0].size / sum(seconds) / 1e9 for seconds in rounds]
    return {
        "median": statistics.median(values),
        "min": min(values),
        "max": max(values),
        "rounds": values,
    }
