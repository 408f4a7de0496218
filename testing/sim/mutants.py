"""Shows that the simulator's checks can fail.

Each guard is removed from a copy of its source file. That copy is compiled and
linked ahead of the real one, and the simulator must then find a broken promise.
A guard that only divides a budget breaks no promise, so FlowPolicy's own test
must catch that one. Arguments choose the guards whose names contain them.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SEEDS = 20_000
SIMULATOR = "testing/sim/sim"
POLICY_TEST = "transfer/agent/flow/flow_policy_test"


@dataclass(frozen=True)
class Mutant:
    guard: str
    file: str
    original: str
    replacement: str
    tag_bits: int = 0
    program: str = SIMULATOR
    seeds: int = SEEDS


MUTANTS = [
    Mutant(
        "cutting shared tokens at the edges of both sides' blocks",
        "orchestration/layout/shared_tokens.cc",
        "GranuleEnd(fine_, tokens.begin),",
        "tokens.end,",
    ),
    Mutant(
        "asking a contiguous shard for only its own tokens",
        "orchestration/layout/mapping.cc",
        "wanted_ & WindowOf(*senders_[sender], theirs, tokens_);",
        "wanted_ & WindowOf(*senders_[sender], theirs, tokens_ - tokens_ % 2);",
    ),
    Mutant(
        "refusing a release that knows no shards",
        "orchestration/session/contact.cc",
        "if (own.cp_size == 1 || peer",
        "if (own.cp_size > 0 || peer",
    ),
    Mutant(
        "a fence's wait for copies",
        "transfer/agent/write/receiver.cc",
        "  scope.fenced = std::move(fenced);",
        "  reactor_.Defer(std::move(fenced));",
    ),
    Mutant(
        "a fence's stopping of its writes",
        "transfer/agent/write/receiver.cc",
        "WriteSet(scope.writes)) write->Cancel(cause);",
        "WriteSet()) write->Cancel(cause);",
    ),
    Mutant(
        "the scope that a write carries",
        "transfer/agent/write/outbound.cc",
        ".scope = request_.scope",
        ".scope = 0",
    ),
    Mutant(
        "the sender's word on whether a chunk is in the twin",
        "transfer/agent/write/inbound.cc",
        ".in_twin = slot.seal.in_twin,",
        ".in_twin = slot.lease && slot.lease.buffer()->memory()->twin(),",
    ),
    Mutant(
        "the lead of a neighbour's aligned buffer",
        "transfer/agent/flow/staging_pools.cc",
        "sharing.aligned ? kFrameLeadBytes : 0",
        "sharing.aligned ? 0 : 0",
    ),
    Mutant(
        "the telling of a compressed chunk by its length",
        "transfer/agent/write/inbound.cc",
        ".compressed = slot.length != chunk.logical_length,",
        ".compressed = slot.length < chunk.logical_length,",
    ),
    Mutant(
        "the loan of a control buffer to its rider",
        "transfer/agent/link/transport.cc",
        "if (keeper.expired()) lease.Recycle();",
        "lease.Recycle();",
    ),
    Mutant(
        "the wait for a new connection to prove private",
        "transfer/agent/link/peer.cc",
        "const bool cleared = !trusts_route_ || IsPrivate(index);",
        "const bool cleared = true;",
        seeds=5 * SEEDS,
    ),
    Mutant(
        "the connection that a caller owes",
        "transfer/agent/link/peer.cc",
        "if (rails_.dials_for_both()) owed_since_ = reactor_.now();",
        "",
    ),
    Mutant(
        "decryption before the scatter",
        "transfer/protocol/cipher.cc",
        "key_.data()) != 0)\n        return false;",
        "key_.data()) != 0)\n        continue;",
    ),
    Mutant(
        "a drain's care for offers",
        "orchestration/session/transceiver.cc",
        "if (refusal.ok() && orphan) refusal = drain_.refusal();",
        "if (refusal.ok()) refusal = drain_.refusal();",
    ),
    Mutant(
        "a drain's word to senders",
        "orchestration/session/transceiver.cc",
        "|| !room.ok() || !closed_.ok()) {",
        "|| !room.ok() || !closed_.ok() || drain_.begun()) {",
    ),
    Mutant(
        "the retryable mark on a close",
        "orchestration/session/transceiver.cc",
        "closed_ = Retryable(cause);",
        "closed_ = cause;",
    ),
    Mutant(
        "the offer's incarnation",
        "orchestration/session/receive_session.cc",
        "if (source.offered_by == 0 || source.offered_by == met)",
        "if (true)",
    ),
    Mutant(
        "the second look at an incarnation",
        "orchestration/session/receive_session.cc",
        "if (std::exchange(source.doubted, true))",
        "if (true)",
    ),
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
        "StopSuperseded(peer, transfer, control.live);",
        "",
    ),
    Mutant(
        "replacing stalled buffers",
        "transfer/agent/flow/dispatcher.cc",
        "pool->ReplaceStalled(stalled);",
        "pool->ReplaceStalled(0);",
    ),
    Mutant(
        "dropping the oldest from a full quarantine",
        "transfer/staging/pool.cc",
        "size_t excess = Less(quarantine_.size(), room);",
        "size_t excess = 0;",
    ),
    Mutant(
        "the cap on replacements",
        "transfer/staging/pool.cc",
        "Less(config_.capacity + config_.spare, quarantine_.size())",
        "SIZE_MAX",
    ),
    Mutant(
        "a control buffer for every peer",
        "transfer/agent/flow/flow_policy.cc",
        "if (held == 0) return true;",
        "",
    ),
    Mutant(
        "waiting for a tag that is in use",
        "transfer/agent/write/inbound.cc",
        "if (now() < tag_wait_->since + peer().settle_timeout())",
        "if (false)",
    ),
    Mutant(
        "the agreement on tag salts",
        "transfer/agent/write/outbound.cc",
        "slot.fill.tag_salt)",
        "0)",
    ),
    Mutant(
        "keeping a shared buffer until it is mapped",
        "transfer/agent/link/rail.cc",
        "pools_.MapPeerBuffer(buffer.memfd, sharing));",
        "pools_.MapPeerBuffer(UniqueFd(std::move(buffer.memfd)), sharing));",
    ),
    Mutant(
        "the checksum before a scatter",
        "transfer/agent/write/inbound.cc",
        ".with_checksum = control_.checksum && !control_.encrypted,",
        "",
    ),
    Mutant(
        "the check for two receiving groups",
        "orchestration/session/send/send_session.cc",
        "report.status = CheckWhole(*delivery);",
        "report.status = absl::OkStatus();",
    ),
    Mutant(
        "a send's heed of a longer deadline",
        "orchestration/session/send/send_session.cc",
        "if (begun()) MoveDeadline(wanted_until_);",
        "",
    ),
    Mutant(
        "sharing a send's deadline with a rank that asks late",
        "orchestration/session/send/send_session.cc",
        "if (extended_) delivery->ShareDeadline(deadline_);",
        "",
    ),
    Mutant(
        "refusing another instance",
        "orchestration/session/send/delivery.cc",
        "attempt.instance != instance_;",
        "false;",
    ),
    Mutant(
        "dropping the plans of an ended send",
        "orchestration/session/send/rank_delivery.cc",
        "planning_->clear();",
        "",
    ),
    Mutant(
        "keeping an id open after one of its groups has quit",
        "orchestration/session/send/send_session.cc",
        "return leave_.Set(engine_.now());",
        "return End(deliveries_[0]->outcome().value());",
    ),
    Mutant(
        "a send's wait for all of its groups",
        "orchestration/session/send/send_session.cc",
        "if (!closed_ && deliveries_.size() < receivers_) return;",
        "",
    ),
    Mutant(
        "a withdrawn offer's wait for the copies of its pulls",
        "orchestration/session/send/offer.cc",
        "if (!outcome_ || !pulls_.empty()) return;",
        "if (!outcome_ || !done_) return;\n"
        "if (!pulls_.empty()) return std::exchange(done_, [](Outcome) {})({});",
    ),
    Mutant(
        "a closing grant's stopping of the answers to its reads",
        "transfer/agent/write/receiver.cc",
        "answers_.Stop(token, grant.refusal);",
        "",
    ),
    Mutant(
        "refusing reads of a grant that is not readable",
        "transfer/agent/write/receiver.cc",
        "control.read && !grant.terms.access.read",
        "false",
    ),
    Mutant(
        "an answer's wait for its grant's fence",
        "transfer/agent/write/read_answers.cc",
        "write.ready = std::move(request.ready);",
        "",
    ),
    Mutant(
        "the news of an answer that failed",
        "transfer/agent/write/read_answers.cc",
        "status.ok() || sender_.closing()",
        "true",
    ),
    Mutant(
        "an answer's heed of a longer deadline",
        "transfer/agent/write/read_answers.cc",
        "sender_.Extend(known->second.write, deadline);",
        "(void)deadline;",
    ),
    Mutant(
        "skipping chunks that an earlier attempt delivered",
        "transfer/protocol/receive_machine.cc",
        "if (!awaited(chunk)) arrived_ahead_.insert(chunk);",
        "",
    ),
    Mutant(
        "quarantining the chunks of a broken attempt",
        "transfer/protocol/send_machine.cc",
        "action::Quarantine{chunk}",
        "action::Recycle{chunk}",
    ),
    Mutant(
        "discarding a gather of the last attempt",
        "transfer/protocol/send_machine.cc",
        "if (rides || stale) {",
        "if (rides) {",
    ),
    Mutant(
        "announcing a write again after a break",
        "transfer/protocol/send_machine.cc",
        "if (running()) return Announce(true);",
        "",
    ),
    Mutant(
        "remembering an outcome that a break swallowed",
        "transfer/agent/write/inbound.cc",
        "peer().ledger().NoteOutcome(write_.transfer, report.status);",
        "",
    ),
    Mutant(
        "sending a torn chunk again",
        "transfer/agent/write/inbound.cc",
        "!status.ok() && running() && peer().terms().resumes()",
        "false",
    ),
    Mutant(
        "giving a silent rail up",
        "transfer/protocol/rail_health.cc",
        "if (now >= give_up_) return Verdict::kSilent;",
        "if (now >= give_up_) give_up_ = kNever;",
    ),
    Mutant(
        "probing a rail before it is used",
        "transfer/agent/link/rail_set.cc",
        "up[rail] = members_[rail].health.up();",
        "up[rail] = true;",
        seeds=5 * SEEDS,
    ),
    Mutant(
        "a new generation when a rail breaks",
        "transfer/agent/link/rail_set.cc",
        "if (mattered) return Break{cause, Retirement::kBroken};",
        "",
    ),
    Mutant(
        "a silent peer's smaller share",
        "transfer/agent/flow/buffer_shares.cc",
        "if (IsSilent(peer, now)) {",
        "if (false) {",
        program=POLICY_TEST,
    ),
    Mutant(
        "doubting quiet peers while others have stalled",
        "transfer/agent/flow/buffer_shares.cc",
        "if (scarce && IsInDoubt(peer, now)) return nullptr;",
        "",
        program=POLICY_TEST,
    ),
    Mutant(
        "room for every holder's first list",
        "transfer/agent/flow/list_budget.cc",
        "used_ + claim.bytes > bytes_ / 4",
        "false",
        program=POLICY_TEST,
    ),
    Mutant(
        "shares by host",
        "transfer/agent/flow/buffer_shares.cc",
        "std::tie(peer.host->moving, peer.host->turn, peer.moving",
        "std::tie(peer.moving",
        program=POLICY_TEST,
    ),
    Mutant(
        "the bound on a peer's stalled buffers",
        "transfer/agent/flow/buffer_shares.cc",
        "return holding.stalled < 2 * share;",
        "return true;",
        program=POLICY_TEST,
    ),
    Mutant(
        "capped writes' own share",
        "transfer/agent/flow/buffer_shares.cc",
        "(capped ? share / 2 : share)",
        "(capped ? SIZE_MAX : share)",
        program=POLICY_TEST,
    ),
    Mutant(
        "capped writes' own slots",
        "transfer/agent/flow/slot_queue.cc",
        "return kCapped;",
        "return kLowPriority;",
        program=POLICY_TEST,
    ),
    Mutant(
        "turns among sessions",
        "transfer/agent/flow/slot_queue.cc",
        "group.line.splice(group.line.end(), group.line, session);",
        "",
        program=POLICY_TEST,
    ),
    Mutant(
        "the budget for lists",
        "transfer/agent/flow/list_budget.cc",
        "if (used_ > 0 && used_ + claim.bytes > bytes_) break;",
        "",
        program=POLICY_TEST,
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

    link = Path(f"bazel-bin/{mutant.program}-2.params").read_text().splitlines()
    link[link.index("-o") + 1] = str(folder / "mutant")
    run("gcc", folder / "mutant.o", "-Wl,--allow-multiple-definition", *link)
    return folder / "mutant"


def is_caught(mutant: Mutant) -> bool:
    simulated = mutant.program == SIMULATOR
    arguments = ["0", str(mutant.seeds), str(mutant.tag_bits)] if simulated else ["--gtest_brief=1"]
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build(mutant, Path(folder))), *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    # A crash would not show that a check works, so only a report counts.
    caught = result.returncode == 1 and ("replay:" if simulated else "FAILED") in result.stdout
    verdict = "caught" if caught else f"NOT CAUGHT (exit status {result.returncode})"
    report = [line for line in result.stdout.splitlines() if simulated or "FAILED" in line]
    print(f"without {mutant.guard}: {verdict}: {'; '.join(report[:2])}", flush=True)
    return caught


def main() -> int:
    words = sys.argv[1:] or [""]
    chosen = [mutant for mutant in MUTANTS if any(word in mutant.guard for word in words)]
    if not chosen:
        sys.exit(f"no guard's name contains any of {words}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(is_caught, chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
