// Requests go in batches of as many as fit the caches. All ranks fill, then all
// transfer, then all verify, so only the transfer runs while the clock does.
#include <algorithm>
#include <set>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "cli/replay/job.h"
#include "cli/replay/progress.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"
#include "cli/workload/allocator.h"
#include "cli/workload/paged_cache.h"

namespace kvf::cli {
namespace {

constexpr size_t kLargestBatch = 4096;
constexpr size_t kMostFailuresNamed = 10;
// Or a long trace would wait out a timeout for each request.
constexpr int kMostFailuresInARow = 16;

// What one rank saw of one request.
struct Observation {
  std::string failure;
  std::string transport;
  double seconds = 0;
  uint64_t bytes = 0;
  uint64_t wire_bytes = 0;
  uint64_t bytes_verified = 0;

  static auto Fields(auto& self) {
    return std::tie(self.failure, self.transport, self.seconds, self.bytes,
                    self.wire_bytes, self.bytes_verified);
  }
};

struct Session {
  size_t request = 0;
  std::vector<int64_t> blocks;
  kvferry::Op op;
  double started = 0;
  Observation seen;
};

class Rank {
 public:
  Rank(Team& team, const ReplayJob& job)
      : team_(team),
        job_(job),
        sends_(team.rank() < job.prefill.ranks()),
        side_(sends_ ? job.prefill : job.decode),
        progress_(team.leads(), job.requests.size()),
        // Ranks of a side share their block lists, as an engine's do.
        allocator_(job.CacheBlocks(side_), job.seed * 2 + (sends_ ? 0 : 1)),
        cache_(job.model, side_,
               team.rank() - (sends_ ? 0 : job.prefill.ranks()),
               job.CacheBlocks(side_), job.memory),
        node_(cache_.description(), job.options),
        addresses_(team.AllGather(node_.Address())) {
    for (size_t i = 0; i < job.prefill.ranks(); ++i) {
      prefill_addresses_.push_back(addresses_[i].c_str());
    }
  }

  ReplayOutcome Run() {
    for (size_t next = 0; next < job_.requests.size();) {
      progress_.SetStage("filling");
      std::vector<Session> batch = Prepare(next);
      next += batch.size();
      progress_.SetStage("moving");
      team_.Barrier();
      const double start = Now();
      Transfer(batch);
      team_.Barrier();
      const double seconds = Now() - start;
      progress_.SetStage("verifying");
      std::vector<Observation> seen;
      for (Session& session : batch) {
        if (!sends_ && session.seen.failure.empty()) Verify(session);
        allocator_.Free(session.blocks);
        seen.push_back(std::move(session.seen));
      }
      Account(batch, seen);
      outcome_.transfer_seconds += std::ranges::max(team_.AllGather(seconds));
    }
    for (const uint64_t bytes :
         team_.AllGather(node_.Stats().message_bytes_sent)) {
      outcome_.message_bytes += bytes;
    }
    outcome_.p50_seconds = Percentile(latencies_, 50);
    outcome_.p99_seconds = Percentile(latencies_, 99);
    outcome_.transport = Join({transports_.begin(), transports_.end()}, "+");
    return outcome_;
  }

 private:
  Pattern Contents(size_t request) const {
    return Pattern(job_.seed).Branch(2 * request);
  }
  Pattern Guard(size_t request) const {
    return Pattern(job_.seed).Branch(2 * request + 1);
  }
  // The slots of a session's blocks that the transfer must leave alone.
  std::array<Range, 2> Guarded(const Session& session) const {
    const Range moved = job_.requests[session.request].tokens;
    return {{{0, moved.begin}, {moved.end, cache_.Slots(session.blocks)}}};
  }
  static std::string Aux(size_t request) {
    return Cat("first token of ", request);
  }

  std::vector<Session> Prepare(size_t first) {
    std::vector<Session> batch;
    uint64_t prefill_blocks = 0;
    uint64_t decode_blocks = 0;
    for (size_t i = first;
         i < job_.requests.size() && batch.size() < kLargestBatch; ++i) {
      const Range tokens = job_.requests[i].tokens;
      prefill_blocks += job_.prefill.BlocksFor(tokens.end);
      decode_blocks += job_.decode.BlocksFor(tokens.end);
      if (prefill_blocks > job_.CacheBlocks(job_.prefill) ||
          decode_blocks > job_.CacheBlocks(job_.decode)) {
        break;
      }
      batch.push_back({i, allocator_.Allocate(side_.BlocksFor(tokens.end))});
      const Session& session = batch.back();
      if (sends_) {
        cache_.Fill(session.blocks, tokens, Contents(i));
        continue;
      }
      for (const Range slots : Guarded(session)) {
        cache_.Fill(session.blocks, slots, Guard(i));
      }
    }
    return batch;
  }

  kvferry::Op Start(const Session& session) const {
    const Range tokens = job_.requests[session.request].tokens;
    const std::string id = Cat("request-", session.request + 1);
    const kvf_blocks blocks =
        kvferry::AsBlocks(session.blocks, sends_ ? 0 : tokens.begin);
    const auto name_request = [&](auto args) {
      args.id = id.c_str();
      args.blocks = &blocks;
      args.group_count = 1;
      args.tokens = tokens.end;
      return args;
    };
    if (sends_) {
      const std::string aux = Aux(session.request);
      auto args = name_request(KVF_INIT(kvf_send_args));
      args.aux = kvferry::AsBytes(aux);
      return node_.Send(args);
    }
    auto args = name_request(KVF_INIT(kvf_receive_args));
    args.peers = prefill_addresses_.data();
    args.peer_count = prefill_addresses_.size();
    return node_.Receive(args);
  }

  // Every rank starts requests in the same order, so the oldest unfinished one
  // is under way on all of them.
  void Transfer(std::vector<Session>& batch) {
    std::unordered_map<uint64_t, Session*> live;
    for (auto next = batch.begin(); next != batch.end() || !live.empty();) {
      for (; next != batch.end() && live.size() < job_.concurrency; ++next) {
        next->started = Now();
        next->op = Start(*next);
        finished_.Watch(next->op);
        live[next->op.handle().id] = &*next;
      }
      for (const kvf_op op : finished_.Poll(-1)) {
        Finish(*live.extract(op.id).mapped());
      }
    }
  }

  void Finish(Session& session) {
    const kvferry::Result result = session.op.Wait();
    session.seen = {"", result.transport, Now() - session.started, result.bytes,
                    result.wire_bytes};
    session.op.Close();
    if (!result.ok()) {
      session.seen.failure =
          Cat(kvf_code_name(result.code), ": ", result.message);
    } else if (!sends_ && result.aux != Aux(session.request)) {
      session.seen.failure = Cat("the aux is wrong: ", Quoted(result.aux));
    }
    failures_in_a_row_ = result.ok() ? 0 : failures_in_a_row_ + 1;
    if (failures_in_a_row_ == kMostFailuresInARow) {
      throw std::runtime_error(Cat("gave up after ", kMostFailuresInARow,
                                   " failures in a row; the last was ",
                                   session.seen.failure));
    }
    progress_.Advance();
  }

  void Verify(Session& session) {
    Observation& seen = session.seen;
    const Verdict verdict =
        cache_.Check(session.blocks, job_.requests[session.request].tokens,
                     Contents(session.request));
    seen.bytes_verified = verdict.right_bytes;
    if (!verdict.ok() || verdict.right_bytes != seen.bytes) {
      seen.failure = Cat(Grouped(seen.bytes), " bytes were reported, ",
                         Grouped(verdict.right_bytes), " are right and ",
                         Grouped(verdict.wrong_bytes), " are wrong");
    }
    for (const Range slots : Guarded(session)) {
      if (cache_.Check(session.blocks, slots, Guard(session.request)).ok()) {
        continue;
      }
      seen.failure = "slots outside the wanted tokens were overwritten";
    }
  }

  void Account(const std::vector<Session>& batch,
               const std::vector<Observation>& ours) {
    const auto by_rank = team_.AllGather(ours);
    for (size_t i = 0; i < batch.size(); ++i) {
      Observation all;
      for (size_t rank = 0; rank < by_rank.size(); ++rank) {
        const Observation& seen = by_rank[rank].at(i);
        if (!seen.failure.empty()) {
          all.failure = Cat(job_.team_size().NameOf(rank), ": ", seen.failure);
        }
        if (rank < job_.prefill.ranks()) continue;
        for (const std::string_view name : Split(seen.transport, '+')) {
          if (!name.empty()) transports_.emplace(name);
        }
        all.seconds = std::max(all.seconds, seen.seconds);
        all.bytes += seen.bytes;
        all.wire_bytes += seen.wire_bytes;
        all.bytes_verified += seen.bytes_verified;
      }
      Count(batch[i].request, all);
    }
  }

  void Count(size_t request, const Observation& all) {
    if (!all.failure.empty()) {
      if (++outcome_.failed > kMostFailuresNamed) return;
      outcome_.failures.push_back(Cat(job_.NameOf(request), ", ", all.failure));
      return;
    }
    outcome_.tokens += job_.requests[request].tokens.size();
    outcome_.prefix_tokens += job_.requests[request].tokens.begin;
    outcome_.bytes += all.bytes;
    outcome_.wire_bytes += all.wire_bytes;
    outcome_.bytes_verified += all.bytes_verified;
    latencies_.push_back(all.seconds);
  }

  Team& team_;
  const ReplayJob& job_;
  const bool sends_;
  const Sharding& side_;
  Progress progress_;
  BlockAllocator allocator_;
  PagedCache cache_;
  kvferry::Transceiver node_;
  kvferry::Queue finished_;
  std::vector<std::string> addresses_;
  std::vector<const char*> prefill_addresses_;

  int failures_in_a_row_ = 0;
  ReplayOutcome outcome_;
  std::vector<double> latencies_;
  std::set<std::string> transports_;
};

}  // namespace

ReplayOutcome RunReplayRank(Team& team, const ReplayJob& job) {
  return Rank(team, job).Run();
}

}  // namespace kvf::cli
