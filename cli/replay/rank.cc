// Requests go in batches of as many as fit the caches. All ranks fill, then all
// transfer, then all verify, so only the transfer runs while the clock does.
#include <algorithm>
#include <optional>
#include <set>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "cli/replay/job.h"
#include "cli/replay/normal_values.h"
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
  double began = 0;  // Since its batch did.
  kvferry::Result::Seconds stages{};
};

struct Session {
  size_t request = 0;
  std::vector<std::vector<int64_t>> blocks;  // Of each of the model's groups.
  kvferry::Op op;
  double started = 0;
  Observation seen;
};

// One session's part of one group.
struct Share {
  GroupPages* pages;
  const CacheShape* shape;
  BlockList blocks;
  Range moved;
  Pattern contents;
  Pattern guard;
  const Recode* recode;

  // The slots of its blocks that the transfer must leave alone.
  std::array<Range, 2> Guarded() const {
    const Range slots = pages->Slots(blocks);
    return {{{slots.begin, moved.begin}, {moved.end, slots.end}}};
  }

  // Prefill offers all that it keeps, and decode asks for what it lacks.
  kvf_blocks Described(bool sends, uint64_t tokens) const {
    kvf_blocks list = kvferry::AsBlocks(
        blocks.ids, sends ? shape->Kept(tokens).begin : moved.begin);
    list.first_block = blocks.first;
    if (!sends && shape->retention == Retention::kState && moved.size() == 0) {
      list.count = 0;
      list.first_token = tokens;
    }
    return list;
  }
};

class Rank {
 public:
  Rank(Team& team, const ReplayJob& job)
      : team_(team),
        job_(job),
        sends_(team.rank() < job.prefill.ranks()),
        side_(sends_ ? job.prefill : job.decode),
        progress_(team.leads(), job.requests.size()),
        prefill_pools_(job.CacheBlocks(job.prefill)),
        decode_pools_(job.CacheBlocks(job.decode)),
        cache_(job.model, side_,
               team.rank() - (sends_ ? 0 : job.prefill.ranks()),
               sends_ ? prefill_pools_ : decode_pools_, job.memory),
        node_(cache_.description(), job.options),
        addresses_(team.AllGather(node_.Address())) {
    // Ranks of a side share their block lists, as an engine's do.
    uint64_t seed = job.seed * 2 + (sends_ ? 0 : 1);
    for (const uint64_t blocks : sends_ ? prefill_pools_ : decode_pools_) {
      allocators_.emplace_back(blocks, seed);
      seed += 2;
    }
    for (const CacheGroup& group : job.model.groups) {
      recodes_.push_back(job.compressible ? NormalValues(group.shape.element)
                                          : Recode());
    }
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
      batch_began_ = Now();
      Transfer(batch);
      team_.Barrier();
      const double seconds = Now() - batch_began_;
      progress_.SetStage("verifying");
      std::vector<Observation> seen;
      for (Session& session : batch) {
        if (!sends_ && session.seen.failure.empty()) Verify(session);
        for (size_t group = 0; group < allocators_.size(); ++group) {
          allocators_[group].Free(session.blocks[group]);
        }
        seen.push_back(std::move(session.seen));
      }
      Account(batch, seen);
      ++outcome_.batches;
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
  // A session's part of each group that this rank has a layer of.
  std::vector<Share> Shares(const Session& session) const {
    const Range tokens = job_.requests[session.request].tokens;
    const Pattern pattern = Pattern(job_.seed).Branch(session.request);
    std::vector<Share> shares;
    for (size_t i = 0; i < session.blocks.size(); ++i) {
      if (cache_.group(i) == nullptr) continue;
      const CacheShape& shape = job_.model.groups[i].shape;
      shares.push_back(
          {cache_.group(i),
           &shape,
           {session.blocks[i], side_.KeptBlocks(shape, tokens.end).begin},
           shape.Moved(tokens),
           pattern.Branch(2 * i),
           pattern.Branch(2 * i + 1),
           &recodes_[i]});
    }
    return shares;
  }
  static std::string Aux(size_t request) {
    return Cat("first token of ", request);
  }

  // Takes a request's blocks out of what is `left` of a side's pools.
  bool Reserve(const Sharding& side, uint64_t tokens,
               std::vector<uint64_t>& left) const {
    for (size_t i = 0; i < left.size(); ++i) {
      const uint64_t blocks =
          side.KeptBlocks(job_.model.groups[i].shape, tokens).size();
      if (blocks > left[i]) return false;
      left[i] -= blocks;
    }
    return true;
  }

  std::vector<Session> Prepare(size_t first) {
    std::vector<Session> batch;
    std::vector<uint64_t> prefill_left = prefill_pools_;
    std::vector<uint64_t> decode_left = decode_pools_;
    for (size_t i = first;
         i < job_.requests.size() && batch.size() < kLargestBatch; ++i) {
      const uint64_t tokens = job_.requests[i].tokens.end;
      if (!Reserve(job_.prefill, tokens, prefill_left) ||
          !Reserve(job_.decode, tokens, decode_left)) {
        break;
      }
      Session& session = batch.emplace_back(Session{i});
      for (size_t group = 0; group < allocators_.size(); ++group) {
        session.blocks.push_back(allocators_[group].Allocate(
            side_.KeptBlocks(job_.model.groups[group].shape, tokens).size()));
      }
      for (const Share& share : Shares(session)) {
        if (sends_) {
          share.pages->Fill(share.blocks, share.moved, share.contents,
                            *share.recode);
          continue;
        }
        for (const Range slots : share.Guarded()) {
          share.pages->Fill(share.blocks, slots, share.guard);
        }
      }
    }
    return batch;
  }

  kvferry::Op Start(const Session& session) const {
    const Range tokens = job_.requests[session.request].tokens;
    const std::string id = Cat("request-", session.request + 1);
    std::vector<kvf_blocks> blocks;
    for (const Share& share : Shares(session)) {
      blocks.push_back(share.Described(sends_, tokens.end));
    }
    const auto name_request = [&](auto args) {
      args.id = id.c_str();
      args.blocks = blocks.data();
      args.group_count = blocks.size();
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

  // When a request is due, if there is a schedule. Each batch takes that up
  // where its first request arrives.
  std::optional<double> DueAt(const Session& session,
                              const Session& first) const {
    if (job_.arrivals.empty()) return std::nullopt;
    return batch_began_ + job_.arrivals[session.request] -
           job_.arrivals[first.request];
  }

  // Every rank starts requests in the same order, so the oldest unfinished one
  // is under way on all of them.
  void Transfer(std::vector<Session>& batch) {
    std::unordered_map<uint64_t, Session*> live;
    for (auto next = batch.begin(); next != batch.end() || !live.empty();) {
      double wait = -1;
      for (; next != batch.end(); ++next) {
        const double now = Now();
        const std::optional<double> due = DueAt(*next, batch.front());
        if (due && *due > now) wait = *due - now;
        if (due ? *due > now : live.size() >= job_.concurrency) break;
        // A late start is part of the latency, as it would be for a client.
        next->started = due.value_or(now);
        next->op = Start(*next);
        finished_.Watch(next->op);
        live[next->op.handle().id] = &*next;
      }
      for (const kvf_op op : finished_.Poll(wait)) {
        Finish(*live.extract(op.id).mapped());
      }
    }
  }

  void Finish(Session& session) {
    const kvferry::Result result = session.op.Wait();
    session.seen = {"", result.transport, Now() - session.started, result.bytes,
                    result.wire_bytes};
    session.seen.began = session.started - batch_began_;
    session.seen.stages = result.seconds;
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
    Verdict verdict;
    bool guards_hold = true;
    for (const Share& share : Shares(session)) {
      const Verdict moved = share.pages->Check(share.blocks, share.moved,
                                               share.contents, *share.recode);
      verdict.right_bytes += moved.right_bytes;
      verdict.wrong_bytes += moved.wrong_bytes;
      for (const Range slots : share.Guarded()) {
        guards_hold &=
            share.pages->Check(share.blocks, slots, share.guard).ok();
      }
    }
    seen.bytes_verified = verdict.right_bytes;
    if (!verdict.ok() || verdict.right_bytes != seen.bytes) {
      seen.failure = Cat(Grouped(seen.bytes), " bytes were reported, ",
                         Grouped(verdict.right_bytes), " are right and ",
                         Grouped(verdict.wrong_bytes), " are wrong");
    }
    if (!guards_hold) {
      seen.failure = "slots outside the wanted tokens were overwritten";
    }
  }

  void Account(const std::vector<Session>& batch,
               const std::vector<Observation>& ours) {
    const auto by_rank = team_.AllGather(ours);
    for (size_t i = 0; i < batch.size(); ++i) {
      Observation all;
      kvferry::Result::Seconds prefill{};
      for (size_t rank = 0; rank < by_rank.size(); ++rank) {
        const Observation& seen = by_rank[rank].at(i);
        if (!seen.failure.empty()) {
          all.failure = Cat(job_.team_size().NameOf(rank), ": ", seen.failure);
        }
        if (rank < job_.prefill.ranks()) {
          // A rank that had nothing to send only waited for the others.
          if (seen.bytes > 0 && seen.stages.total >= prefill.total)
            prefill = seen.stages;
          continue;
        }
        for (const std::string_view name : Split(seen.transport, '+')) {
          if (!name.empty()) transports_.emplace(name);
        }
        if (seen.seconds >= all.seconds) {
          all.seconds = seen.seconds;
          all.began = seen.began;
          all.stages = seen.stages;
        }
        all.bytes += seen.bytes;
        all.wire_bytes += seen.wire_bytes;
        all.bytes_verified += seen.bytes_verified;
      }
      Count(batch[i].request, all);
      if (!job_.keeps_results) continue;
      outcome_.results.push_back({job_.NameOf(batch[i].request), all.failure,
                                  all.bytes,
                                  outcome_.transfer_seconds + all.began,
                                  all.seconds, prefill, all.stages});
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
  // These four have an entry for each group.
  std::vector<Recode> recodes_;
  std::vector<uint64_t> prefill_pools_;
  std::vector<uint64_t> decode_pools_;
  std::vector<BlockAllocator> allocators_;
  PagedCache cache_;
  kvferry::Transceiver node_;
  kvferry::Queue finished_;
  std::vector<std::string> addresses_;
  std::vector<const char*> prefill_addresses_;

  double batch_began_ = 0;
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
