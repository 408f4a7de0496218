"""The results as tables."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterable

from .results import Json

_RATIOS = {
    "ratio_to_fastest": "To the fastest peer",
    "ratio_to_posting": "To the best that posts spans",
    "ratio_to_nixl": "To NIXL",
    "ratio_to_pack": "To NIXL + pack",
    "ratio_to_prepared": "Both prepared",
    "ratio_to_ceiling": "To the ceiling",
    "ratio_with_fp8": "With FP8, to the link or any peer",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{number(ratio)}\N{MULTIPLICATION SIGN}"


def render(results: Json) -> str:
    rows = results["rows"]
    rates = [row for row in rows if row["unit"] == "GB/s"]
    latencies = [row for row in rows if row["unit"] != "GB/s"]
    sections = {
        "Rates in GB/s, and kvferry's as a multiple of the others'": _verdicts(rates, "≥"),
        "Times in µs, and kvferry's as a multiple of the others' (lower is better)": _verdicts(
            latencies, "≤"
        ),
        "Every library: median (least to greatest; rounds)": _by_library(rows, _with_spread),
        "CPU seconds for each GB, both processes together": _by_library(rates, _cpu),
        "Settings that won their trials": _grouped(rows, "setting", "Setting", "`{}`"),
        "Failed": _grouped(rows, "failure", "Why", "{}"),
        "Not run": _grouped(rows, "absent", "Why", "{}"),
    }
    parts = [f"### {title}\n\n{table}" for title, table in sections.items() if table]
    return "\n\n".join([_conditions(results), *parts]) + "\n"


def _conditions(results: Json) -> str:
    host = results["hardware"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    lines = [
        "Host memory, without RDMA or a GPU. Medians of interleaved rounds, "
        "through each library's Python API, with every byte verified.",
        f"{host['cpu']}, {host['cpus']} CPUs on {host['cores']} physical "
        f"core{'s' * (host['cores'] != 1)}, {host['memory_gib']} GiB, Linux {host['kernel']}, "
        f"Python {host['python']}.",
        f"Pools of {results['pool_mib']} MiB, {results['huge_page_share']:.0%} on huge pages.",
        f"{versions}.",
    ]
    if results["shrink"] > 1:
        lines.append(f"**A smoke test: sizes were divided by {results['shrink']}.**")
    traces = {row["workload"] for row in results["rows"] if row["name"].endswith("trace")}
    lines += [f"The trace is `{results['trace']}`, {workload}." for workload in traces]
    lines += [f"With {kind}, {effect}." for kind, effect in results.get("fp8_effects", {}).items()]
    return "\n".join(lines)


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    body = [[" ".join(cell.replace("|", "\\|").split()) for cell in line] for line in lines]
    everything = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in everything) if body else ""


def _verdicts(rows: list[Json], bound: str) -> str:
    def line(row: Json) -> list[str]:
        medians = {f["name"]: number(f["median"]) for f in row["figures"] if "median" in f}
        verdict = {True: "met", False: "**missed**", None: "not compared"}[row["met"]]
        whose = " NIXL's" * row["name"].endswith("latency")
        return [
            row["title"],
            *(f"{medians[n]} ({n})" if n else "" for n in (row["ours"], row["fastest_peer"])),
            *(times(row.get(key)) for key in _RATIOS),
            f"{bound} {row['target']:g}\N{MULTIPLICATION SIGN}{whose}: {verdict}",
        ]

    return _table(["", "kvferry", "Fastest peer", *_RATIOS.values(), "Target"], map(line, rows))


def compare(runs: list[Json]) -> str:
    """Each ratio's median and range over several runs."""
    by_title = collections.defaultdict(list)
    for run in runs:
        for row in run["rows"]:
            by_title[row["title"]].append(row)

    def cell(rows: list[Json], key: str) -> str:
        ratios = [row[key] for row in rows if row.get(key) is not None]
        if not ratios:
            return ""
        return (
            f"{times(statistics.median(ratios))} ({number(min(ratios))} to {number(max(ratios))})"
        )

    lines = ([title, *(cell(rows, key) for key in _RATIOS)] for title, rows in by_title.items())
    return _table(["", *_RATIOS.values()], lines) + "\n"


def _with_spread(row: Json, figure: Json) -> str:
    median, least, greatest = (number(figure[key]) for key in ("median", "min", "max"))
    return f"{median} {row['unit']} ({least} to {greatest}; {len(figure['rounds'])})"


def _cpu(row: Json, figure: Json) -> str:
    return number(figure["cpu_seconds_per_gb"]) if "cpu_seconds_per_gb" in figure else ""


def _by_library(rows: list[Json], show: Callable[[Json, Json], str]) -> str:
    cells: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for row in rows:
        for figure in row["figures"]:
            failed = "failed" if figure.get("failure") else ""
            if cell := show(row, figure) if "median" in figure else failed:
                cells[figure["name"]][row["name"]] = cell
    names = sorted(cells, key=lambda name: (not name.startswith("kvferry"), name))
    return _table(
        ["", *names],
        ([row["title"], *(cells[name].get(row["name"], "") for name in names)] for row in rows),
    )


def _grouped(rows: list[Json], key: str, heading: str, form: str) -> str:
    groups = collections.defaultdict(list)
    for row in rows:
        for figure in row["figures"]:
            if figure.get(key):
                groups[figure["name"], figure[key]].append(row["name"])
    return _table(
        ["Library", "Rows", heading],
        ([name, ", ".join(at), form.format(text)] for (name, text), at in sorted(groups.items())),
    )
