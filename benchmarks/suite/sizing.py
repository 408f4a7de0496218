"""The times that `kvferry plan` predicts, against those of `kvferry replay` on a shaped link."""

import contextlib
import os
import random
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .links import Pair
from .rows import Row
from .runner import RunError, Runner, json_lines

_REQUESTS = 100
_TOLERANCE_PERCENT = 20
# Of the lengths and the arrivals. The default of --unevenness was fitted to runs with seed 1.
_SEED = 2


@dataclass(frozen=True)
class _Case:
    name: str
    flags: str
    median_tokens: int
    # The share of the link that the uncompressed load takes. With none, `flags` give the load.
    load: float | None
    # Slow enough that the link is the limit, even on a busy machine.
    megabits: int = 400


_QWEN = "--model qwen2.5-0.5b"
_CASES = (
    _Case("TP 1 to 1, 30% load", _QWEN, 200, 0.3),
    _Case("TP 1 to 1, 85% load", _QWEN, 500, 0.85),
    _Case("TP 2 to 4, 60% load", "--model llama-3.1-8b --prefill-tp 2 --decode-tp 4", 40, 0.6),
    _Case("PP 2 to TP 2, 75% load", f"{_QWEN} --prefill-pp 2 --decode-tp 2", 250, 0.75, 200),
    _Case("MLA, TP 2 to 2, 50% load", "--model deepseek-v3 --prefill-tp 2 --decode-tp 2", 30, 0.5),
    _Case("TP 2 to 1, 16 at once", f"{_QWEN} --prefill-tp 2 --concurrency 16", 400, None),
)


def _write_trace(path: Path, median_tokens: int) -> None:
    draws = random.Random(_SEED)
    lengths = (round(median_tokens * draws.lognormvariate(0, 0.6)) for _ in range(_REQUESTS))
    path.write_text("ContextTokens\n" + "".join(f"{length}\n" for length in lengths))


def _plan(run: Runner, case: _Case, flags: str) -> dict[str, Any]:
    arguments = f"plan --json --link {case.megabits}Mbit/s {flags}"
    return json_lines(run.program("cli/kvferry", *arguments.split()))[-1]


def _replay(pair: Pair, flags: str, plan: dict[str, Any], compress: str) -> dict[str, float]:
    # A batch ends with an empty queue, so the caches must hold every request at once.
    cache_size = 2 * _REQUESTS * plan["bytes_per_request"]
    job = f"replay --json {flags} --cache-size {cache_size} --compressible -o compress={compress}"
    prefill, decode = (
        " ".join(f"-o {name}={value}" for name, value in plan[f"{side}_options"].items())
        for side in ("prefill", "decode")
    )
    report = pair.run_on_first_link(f"{job} --backend tcp -o insecure=on", prefill, decode)
    if report["failed"] or report["batches"] != 1:
        raise RunError(f"{job}: {report}")
    return report


def _measure(run: Runner, pair: Pair, case: _Case, trace: Path) -> Iterator[Row]:
    _write_trace(trace, case.median_tokens)
    flags = f"{trace} --requests {_REQUESTS} --seed {_SEED} {case.flags}"
    if case.load is not None:
        most = _plan(run, case, f"{flags} --concurrency 1")["most_requests_per_s"]
        flags += f" --rate {case.load * most:.3f}"
    plan = _plan(run, case, flags)
    pair.shape_first_link(case.megabits)
    for compress, prefix in (("off", ""), ("on", "compressed_")):
        reports = [_replay(pair, flags, plan, compress) for _ in range(run.rounds)]
        for percentile in ("p50", "p99"):
            predicted = plan[f"{prefix}{percentile}_ms"]
            times = [report[f"{percentile}_ms"] for report in reports]
            measured = statistics.median(times)
            yield Row(
                f"{case.name}, compress={compress}: {percentile}",
                100 * abs(predicted / measured - 1),
                "% off",
                ("<=", _TOLERANCE_PERCENT),
                f"{predicted:.0f} ms predicted, {measured:.0f} measured "
                f"({min(times):.0f} to {max(times):.0f}); load average {os.getloadavg()[0]:.1f}",
            )


def sizing(run: Runner) -> Iterator[Row]:
    """The times that `plan` predicts, against `replay` on a shaped link; it needs root"""
    with contextlib.ExitStack() as stack:
        pair = Pair(stack, run)
        trace = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "trace.csv"
        for case in _CASES:
            yield from _measure(run, pair, case, trace)
