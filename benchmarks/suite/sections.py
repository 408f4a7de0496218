"""Each function measures one topic. The first line of its docstring is its title."""

import os
import statistics
from collections.abc import Callable, Iterator

from .links import encrypted_link, links
from .rows import Row
from .runner import Runner, json_lines, once
from .sizing import sizing

MIB = 1 << 20
LIBRARY_BACKENDS = ("ucx", "ofi")

Section = Callable[[Runner], Iterator[Row]]


def _writes(span: str) -> str:
    size = "32MiB" if span == "256B" else "128MiB"
    return f"--span {span} --bytes {size} --pool-size 256MiB --rounds 3"


def _from_python(*arguments: object) -> list[str]:
    python = os.environ["KVF_PYTHON_WITH_NUMPY"]
    return [python, "-Bs", "benchmarks/python_write.py", *map(str, arguments)]


def wire(run: Runner) -> Iterator[Row]:
    """Shuffled 32 KiB spans, against the same library's raw stream, and with checksums"""
    commands = {}
    for backend in run.backends:
        commands[backend, "plain"] = run.kvferry("bench", backend, _writes("32KiB"))
        commands[backend, "checksum"] = run.kvferry(
            "bench", backend, _writes("32KiB") + " --option checksum=true"
        )
        if backend in LIBRARY_BACKENDS:
            commands[backend, "raw"] = run.program(
                "benchmarks/raw_stream", "--backend", backend, "--bytes", 512 * MIB, "--json"
            )
    rates = {key: figures["gb_per_s"] for key, figures in run.medians(commands).items()}

    def ratio(first: tuple[str, str], second: tuple[str, str]) -> tuple[float, str]:
        return rates[first] / rates[second], f"{rates[first]:.2f} against {rates[second]:.2f} GB/s"

    for backend in run.backends:
        if backend in LIBRARY_BACKENDS:
            share, basis = ratio((backend, "plain"), (backend, "raw"))
            yield Row(f"{backend}: share of the raw stream", 100 * share, "%", (">=", 60), basis)
        share, basis = ratio((backend, "checksum"), (backend, "plain"))
        cost = 100 * (1 - share)
        yield Row(f"{backend}: checksum's cost", cost, "%", ("<=", 10), basis)


def spans(run: Runner) -> Iterator[Row]:
    """Writes of shuffled spans, planning included"""
    sizes = ("256B", "4KiB", "32KiB", "1MiB")
    results = run.medians(
        {(b, size): run.kvferry("bench", b, _writes(size)) for size in sizes for b in run.backends}
    )
    for backend in run.backends:
        for size in sizes:
            figures = results[backend, size]
            basis = f"{figures['cpu_seconds_per_gb']:.2f} CPU s/GB"
            yield Row(f"{backend}: {size}", figures["gb_per_s"], "GB/s", basis=basis)
    if set(LIBRARY_BACKENDS) <= set(run.backends):
        for size in sizes:
            ratio = results["ucx", size]["gb_per_s"] / results["ofi", size]["gb_per_s"]
            yield Row(f"ucx against ofi: {size}", ratio, "x", (">=", 0.8))


def reads(run: Runner) -> Iterator[Row]:
    """Reads of shuffled spans, as a share of the speed of the same writes"""
    shapes = {size: _writes(size) for size in ("4KiB", "32KiB", "1MiB")}
    shapes["one 64 KiB"] = "--span 64KiB --bytes 64KiB --pool-size 64MiB --rounds 1000"
    for backend in run.backends:
        for shape, flags in shapes.items():
            commands = {
                kind: run.kvferry("bench", backend, flags + kind) for kind in ("", " --read")
            }
            write, read = (figures["gb_per_s"] for figures in run.medians(commands).values())
            basis = f"{read:.2f} against {write:.2f} GB/s"
            yield Row(f"{backend}: {shape}", 100 * read / write, "%", (">=", 90), basis)


def tcp(run: Runner) -> Iterator[Row]:
    """Shuffled 1 MiB spans on loopback: our own backend against libfabric's, and encrypted"""
    flags = "--span 1MiB --bytes 256MiB --pool-size 512MiB --rounds 7"
    results = run.medians(
        {
            "ofi": run.kvferry("bench", "ofi", flags),
            "tcp": run.kvferry("bench", "tcp", flags),
            "encrypted": run.kvferry("bench", "tcp", flags + " -o secret=bench -o encrypt=on"),
        }
    )
    ofi, plain, encrypted = (figures["gb_per_s"] for figures in results.values())
    basis = f"{plain:.2f} against {ofi:.2f} GB/s"
    yield Row("tcp against ofi", plain / ofi, "x", (">=", 1.3), basis)
    basis = f"{encrypted:.2f} against {plain:.2f} GB/s"
    yield Row("tcp: encrypted, of unencrypted", 100 * encrypted / plain, "%", (">=", 70), basis)


def latency(run: Runner) -> Iterator[Row]:
    """One 64 KiB write, until the writer knows that it has landed"""
    flags = "--span 64KiB --bytes 64KiB --pool-size 64MiB --rounds 1000"
    for backend in run.backends:
        from_c, from_python = run.medians(
            {
                "C": run.kvferry("bench", backend, flags),
                "Python": _from_python(backend, 64 << 10, 1, 1000),
            }
        ).values()
        basis = f"p99 {1000 * from_c['p99_ms']:.0f} us"
        yield Row(f"{backend}: median", 1000 * from_c["p50_ms"], "us", basis=basis)
        ratio, basis = (
            from_python["p50_ms"] / from_c["p50_ms"],
            f"{1000 * from_python['p50_ms']:.0f} us",
        )
        yield Row(f"{backend}: from Python, against C", ratio, "x", ("<", 1.3), basis)


def compress_auto(run: Runner) -> Iterator[Row]:
    """compress=auto against off, for a fresh pair's first 2 GiB of bfloat16 on loopback"""
    for backend in run.backends:
        command = _from_python(backend, 32 << 10, 1024, 64, "auto", "off")
        runs = [json_lines(command) for _ in range(run.rounds)]
        shares = sorted(100 * auto["gb_per_s"] / off["gb_per_s"] for auto, off in runs)
        ratio = max(auto["ratio"] for auto, _ in runs)
        basis = (
            f"from {shares[0]:.0f} to {shares[-1]:.0f}%; it shrank the bytes {ratio:.2f}x at most"
        )
        yield Row(backend, statistics.median(shares), "%", (">=", 97), basis)


def memory(run: Runner) -> Iterator[Row]:
    """The larger side's peak memory beyond its cache"""
    for backend in run.backends:
        for mib in (128, 1280):
            flags = f"--span 32KiB --bytes {mib}MiB --pool-size {mib}MiB --rounds 1"
            figures = once(run.kvferry("bench", backend, flags))
            yield Row(
                f"{backend}: a write of {mib} MiB",
                figures["memory_beyond_pool"] / MIB,
                "MiB",
                ("<", figures["staging_capacity"] / MIB + 100),
                "the target is staging plus 100 MiB",
            )


def footprint(run: Runner) -> Iterator[Row]:
    """Growth from the 40,000th session, when the tombstones are full, to the 100,000th"""
    for backend in run.backends:
        figures = once(run.scenario("footprint", backend, sessions=100_000, live=64, tokens=1))
        growth = 100 * (figures["memory_ratio"] - 1)
        yield Row(f"{backend}: resident memory", growth, "%", ("<=", 2))
        yield Row(f"{backend}: descriptors", figures["descriptors_gained"], "", ("<=", 0))


def planning(run: Runner) -> Iterator[Row]:
    """Planning Llama-3.3-70B, TP 4 to 8, NHD"""
    lines = [line for _ in range(run.rounds) for line in json_lines(run.program("benchmarks/plan"))]

    def medians(key: str) -> dict[int, float]:
        return {
            size: statistics.median(line["ms_per_pair"] for line in lines if line.get(key) == size)
            for size in sorted({line[key] for line in lines if key in line})
        }

    times = medians("tokens")
    for tokens, ms in times.items():
        yield Row(
            f"{tokens:,} tokens, a rank pair", ms, "ms", ("<", 10) if tokens == 32768 else None
        )
    fewest, most = min(times), max(times)
    growth = (times[most] / most) / (times[fewest] / fewest)
    yield Row(f"time a token, {most:,} against {fewest:,}", growth, "x", ("<=", 1.5), "linear is 1")
    times = medians("interleaved_tokens")
    fewest, most = min(times), max(times)
    yield Row(f"CP 3 to 4, interleave 1: {fewest:,} tokens, a rank pair", times[fewest], "ms")
    label = f"CP 3 to 4: {most // fewest} times the tokens in as many blocks"
    yield Row(label, times[most] / times[fewest], "x", ("<=", 2), "by blocks is 1")


def split(run: Runner) -> Iterator[Row]:
    """Llama-3.3-70B, NHD: TP 4 to 8 against TP 4 to 4"""
    flags = "--model llama-3.3-70b --tokens 1024 --requests 4 --cache-size 320MiB --prefill-tp 4"
    for backend in run.backends:
        results = run.medians(
            {tp: run.kvferry("demo", backend, f"{flags} --decode-tp {tp}") for tp in (4, 8)}
        )
        equal, halved = results[4]["gb_per_s"], results[8]["gb_per_s"]
        basis = f"{halved:.2f} against {equal:.2f} GB/s"
        yield Row(f"{backend}: head split's rate", 100 * halved / equal, "%", (">=", 60), basis)
        share = 100 * results[8]["message_bytes"] / results[8]["bytes"]
        basis = "of the payload, first contact included"
        yield Row(f"{backend}: messages other than DATA", share, "%", ("<", 0.1), basis)


def streaming(run: Runner) -> Iterator[Row]:
    """From the last layer's readiness to decode's completion, in layer transfer times"""
    for backend in run.backends:
        figures = once(run.scenario("streaming", backend))
        tail, layer = figures["tail_ms"], figures["layer_ms"]
        yield Row(backend, tail / layer, "x", ("<", 2), f"{tail:.2f} against {layer:.2f} ms")


def fairness(run: Runner) -> Iterator[Row]:
    """What a 1 GiB session adds to the p99 of 64 KiB ones"""
    for backend in run.backends:
        figures = once(run.scenario("fairness", backend))
        alone, beside = figures["alone_p99_ms"], figures["beside_p99_ms"]
        basis = f"{beside:.2f} against {alone:.2f} ms, {figures['sessions_beside']:.0f} sessions"
        yield Row(backend, beside - alone, "ms", ("<", 5), basis)


def frozen(run: Runner) -> Iterator[Row]:
    """32 healthy peers' goodput once 32 others freeze, at CUDA's default budgets"""
    budgets = {"chunk_size": MIB, "max_in_flight_ops": 8, "staging_size": 64 * MIB}
    for backend in run.backends:
        for side in ("senders", "receivers"):
            command = run.scenario(f"frozen_{side}", backend, peers=64, tokens=4096, **budgets)
            runs = [once(command) for _ in range(run.rounds)]
            shares = sorted(100 * one["beside_gb_per_s"] / one["alone_gb_per_s"] for one in runs)
            basis = f"from {shares[0]:.0f} to {shares[-1]:.0f}% of their goodput alone"
            share = statistics.median(shares)
            yield Row(f"{backend}: frozen {side}", share, "%", (">=", 80), basis)
            failures = sum(one["failures"] for one in runs)
            yield Row(f"{backend}: healthy sessions that failed", failures, "", ("<=", 0))


def sessions(run: Runner) -> Iterator[Row]:
    """Empty sessions, 256 at a time"""
    for backend, figures in run.medians(
        {b: run.scenario("sessions", b, sessions=10_000, live=256) for b in run.backends}
    ).items():
        yield Row(backend, figures["sessions_per_s"], "/s", (">=", 20_000))


def idle(run: Runner) -> Iterator[Row]:
    """CPU use of the busier process, with a peer connected and no work"""
    for backend in run.backends:
        share = once(run.scenario("idle", backend, tokens=256))["core_share"]
        yield Row(backend, 100 * share, "% core", ("<", 1))


def scale(run: Runner) -> Iterator[Row]:
    """The sender's CPU time, against that with 1 peer and 32 live sessions"""
    shapes = {"base": (1, 32), "256 peers": (256, 32), "320 live": (1, 320)}
    loads = {"session": (3000, 1), "byte": (768, 256)}
    # Opening hundreds of transceivers is slow, so only the first backend is measured.
    backend = run.backends[0]
    for unit, (count, tokens) in loads.items():
        results = run.medians(
            {
                shape: run.scenario(
                    "sessions", backend, sessions=count, tokens=tokens, peers=peers, live=live
                )
                for shape, (peers, live) in shapes.items()
            }
        )
        costs = {shape: figures["sender_cpu_us_per_session"] for shape, figures in results.items()}
        base = costs.pop("base")
        for shape, cost in costs.items():
            basis = f"{cost:.0f} against {base:.0f} us for {4 * tokens} KiB"
            yield Row(f"{backend}: {shape}, for each {unit}", cost / base, "x", ("<=", 1.2), basis)


SECTIONS: dict[str, Section] = {
    section.__name__: section
    for section in (
        wire,
        spans,
        reads,
        tcp,
        latency,
        compress_auto,
        memory,
        footprint,
        planning,
        split,
        streaming,
        fairness,
        frozen,
        links,
        encrypted_link,
        sizing,
        sessions,
        idle,
        scale,
    )
}
