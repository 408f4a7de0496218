"""Runs kvferry beside NIXL, Mooncake and UCXX, and writes peers.{json,md,svg}."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from pathlib import Path

from . import chart, host, markdown, rows
from .contest import Contest
from .pair import Pair
from .results import Json, summarize
from .settings import LIBRARIES
from .workloads import HeadSplit, read_prompts


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench peers", description=__doc__)
    add = parser.add_argument
    add("--trace", type=Path, metavar="FILE", help="a Mooncake-format trace; adds the trace rows")
    add("--cache", type=Path, metavar="FILE", help="from ./dev bench caches; adds the model rows")
    add(
        "--rows",
        nargs="+",
        metavar="ROW",
        help=f"a path ({', '.join(rows.PATHS)}), a kind ({', '.join(rows.KINDS)}) or path/kind",
    )
    add("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    for flag, default, text in (
        ("--rounds", 11, "the most rounds to run"),
        ("--budget", 210, "start no round that would end after this many seconds"),
        ("--patience", 25, "the seconds after which one run counts as hung"),
        ("--pool", 1024, "each process's memory, in MiB"),
        ("--shrink", 1, "divide the pool, transfers and prompts by this, for a smoke test"),
        ("--trace-requests", 4, "how many of the trace's requests to move"),
        ("--trace-layers", 2, "the layers in the trace's cache"),
    ):
        add(flag, type=_positive, default=default, metavar="N", help=f"{text} (%(default)s)")
    default_output = Path(__file__).parents[2] / "dist" / "peers"
    add("--output", type=Path, default=default_output, metavar="FOLDER", help="(dist/peers)")
    add("--render", type=Path, metavar="JSON", help="redraw earlier results, and measure nothing")
    add("--compare", type=Path, nargs="+", metavar="JSON", help="print the range of several runs")
    add("--json", action="store_true", help="print the JSON instead of the tables")
    return parser


def _chosen_rows(flags: argparse.Namespace, pool_size: int) -> list[rows.Row]:
    trace = None
    if flags.trace:
        prompts = read_prompts(flags.trace, flags.trace_requests)
        shrunk = tuple(max(tokens // flags.shrink, 1) for tokens in prompts)
        trace = HeadSplit(pool_size, flags.trace_layers, shrunk)
    if flags.cache and flags.cache.stat().st_size < 2:
        raise ValueError(f"{flags.cache} holds no values")
    every = rows.all_rows(pool_size, flags.shrink, trace, flags.cache)
    return rows.select(every, flags.rows) if flags.rows else every


def _fp8_effects(cache: Path | None) -> Json:
    """What `./dev bench caches` found, and left beside the cache."""
    file = cache and cache.with_suffix(".json")
    return dict(json.loads(file.read_bytes())) if file and file.exists() else {}


def _measure(flags: argparse.Namespace, chosen: list[rows.Row], pool_size: int) -> Json:
    hardware = host.hardware()
    pairs = {library: Pair(library, pool_size, flags.patience) for library in flags.libraries}
    contest = Contest(chosen, pairs)
    contest.run(flags.rounds, flags.budget)
    started = {LIBRARIES[name]: pair.started for name, pair in pairs.items() if pair.started}
    versions = {name: sides[0].version for name, sides in started.items()}
    if "kvferry" in versions:
        versions["kvferry"] += f" ({os.environ.get('KVF_REVISION', 'unknown')})"
    shares = [side.huge_share for sides in started.values() for side in sides]
    return {
        "hardware": hardware,
        "versions": versions,
        "rounds": contest.rounds,
        "seconds": round(contest.seconds),
        "pool_mib": pool_size // rows.MIB,
        "huge_page_share": min(shares, default=0),
        "shrink": flags.shrink,
        "trace": flags.trace and flags.trace.name,
        "fp8_effects": _fp8_effects(flags.cache),
        "rows": [summarize(row, contest.entries) for row in chosen],
    }


def _read_results(file: Path) -> Json:
    with contextlib.suppress(ValueError):
        results = json.loads(file.read_bytes())
        if isinstance(results, dict) and "rows" in results:
            return results
    raise ValueError(f"{file} does not hold this benchmark's results")


def main() -> int:
    parser = _parser()
    flags = parser.parse_args()
    pool_size = max(flags.pool // flags.shrink, 1) * rows.MIB
    try:
        if flags.compare:
            print(markdown.compare([_read_results(file) for file in flags.compare]), end="")
            return 0
        flags.output.mkdir(parents=True, exist_ok=True)
        if flags.render:
            results = _read_results(flags.render)
        else:
            chosen = _chosen_rows(flags, pool_size)
            host.isolate()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not flags.render:
        results = _measure(flags, chosen, pool_size)

    record = json.dumps(results, indent=1) + "\n"
    (flags.output / "peers.json").write_text(record)
    tables = markdown.render(results)
    (flags.output / "peers.md").write_text(tables, encoding="utf-8")
    (flags.output / "peers.svg").write_text(chart.render(results), encoding="utf-8")
    print(record if flags.json else tables, end="")
    print(f"Wrote peers.json, peers.md and peers.svg in {flags.output}", file=sys.stderr)
    figures = [figure for row in results["rows"] for figure in row["figures"]]
    return int(any(f["library"] == "kvferry" and f.get("failure") for f in figures))


if __name__ == "__main__":
    sys.exit(main())
