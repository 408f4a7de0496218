"""Shows that the simulator's checks can fail.

Each guard is removed from a copy of its source file. That copy is compiled and
linked ahead of the real one, and the simulator must then find a broken promise.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SEEDS = 20_000


@dataclass(frozen=True)
class Mutant:
    guard: str
    file: str
    original: str
    replacement: str
    tag_bits: int = 0


MUTANTS = [
    Mutant(
        "quarantine",
        "transfer/staging/pool.cc",
        "pool_->Quarantine(*this);",
        "pool_->Recycle(*this);",
    ),
    Mutant(
        "the identity check",
        "transfer/protocol/chunk_frame.cc",
        "head.identity != expected ||",
        "",
        tag_bits=8,
    ),
    Mutant(
        "the grant check before a scatter",
        "transfer/protocol/receive_machine.cc",
        "if (!running()) {\n    settle_by_",
        "if (!status.ok() || (!running() && config_.plan[chunk].header)) {\n    settle_by_",
    ),
    Mutant(
        "waiting for copies before RESULT",
        "transfer/protocol/receive_machine.cc",
        "chunks_landed_ == config_.plan.chunks()",
        "next_chunk_ == config_.plan.chunks() && std::ranges::none_of(chunks_, "
        "[](const auto& entry) { return entry.second == ChunkState::kPosted; })",
    ),
    Mutant(
        "the abort handshake",
        "transfer/protocol/receive_machine.cc",
        "action::Say{Abort{.cause = cause}});",
        "action::Say{Abort{.cause = cause}}); OnChunksCounted(0);",
    ),
    Mutant(
        "draining gathers before an outcome",
        "transfer/protocol/send_machine.cc",
        "if (!filling && ",
        "if (",
    ),
    Mutant(
        "stopping a failed write before its successor",
        "transfer/agent/write/receiver.cc",
        "StopSuperseded(link, transfer, control.live);",
        "",
    ),
]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(mutant: Mutant, folder: Path) -> Path:
    source = Path(mutant.file).read_text()
    if source.count(mutant.original) != 1:
        sys.exit(f"{mutant.file} no longer has {mutant.original!r} exactly once")
    (folder / "mutant.cc").write_text(source.replace(mutant.original, mutant.replacement))
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-w", "-I.", "-Itransfer/api"]
    run("g++", *flags, "-c", folder / "mutant.cc", "-o", folder / "mutant.o")

    link = Path("bazel-bin/testing/sim/sim-2.params").read_text().splitlines()
    link[link.index("-o") + 1] = str(folder / "sim")
    run("gcc", folder / "mutant.o", "-Wl,--allow-multiple-definition", *link)
    return folder / "sim"


def main() -> int:
    survivors = 0
    for mutant in MUTANTS:
        with tempfile.TemporaryDirectory() as folder:
            command = [str(build(mutant, Path(folder))), "0", str(SEEDS), str(mutant.tag_bits)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
        # A crash would not show that a check works, so only a report counts.
        caught = result.returncode == 1 and "replay:" in result.stdout
        survivors += not caught
        verdict = "caught" if caught else f"NOT CAUGHT (exit status {result.returncode})"
        report = result.stdout.strip().replace("\n", "; ")
        print(f"without {mutant.guard}: {verdict}: {report}", flush=True)
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
