#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>

#include "cli/bench/job.h"
#include "cli/support/host.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"
#include "cli/workload/allocator.h"
#include "cli/workload/memory.h"
#include "cli/workload/pattern.h"

namespace kvf::cli {
namespace {

constexpr size_t kSender = 0;
constexpr size_t kReceiver = 1;

struct Introduction {
  std::string agent_info;
  uint64_t region = 0;
  kvf_token token{};
};

// New places for every write. Both sides derive them from the seed.
class SpanShuffler {
 public:
  SpanShuffler(const BenchJob& job, size_t owner, uint64_t region)
      : job_(job),
        region_(region),
        slots_(job.pool_size / job.span, job.seed * 2 + owner) {}

  std::vector<kvf_span> Next() {
    const std::vector<int64_t> slots = slots_.Allocate(job_.spans());
    slots_.Free(slots);
    std::vector<kvf_span> spans;
    spans.reserve(slots.size());
    for (const int64_t slot : slots) {
      const uint64_t left = job_.bytes - spans.size() * job_.span;
      spans.push_back({region_, slot * job_.span, std::min(job_.span, left)});
    }
    return spans;
  }

 private:
  const BenchJob& job_;
  uint64_t region_;
  BlockAllocator slots_;
};

void Fill(Memory& pool, const std::vector<kvf_span>& spans, Pattern pattern) {
  for (size_t i = 0; i < spans.size(); ++i) {
    pattern.Branch(i).Fill(pool.view() + spans[i].offset, spans[i].length);
    pool.Store(spans[i].offset, spans[i].length);
  }
}

uint64_t Verify(Memory& pool, const std::vector<kvf_span>& spans,
                Pattern pattern) {
  uint64_t verified = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    pool.Load(spans[i].offset, spans[i].length);
    if (!pattern.Branch(i).Matches(pool.view() + spans[i].offset,
                                   spans[i].length)) {
      throw std::runtime_error(
          Cat("span ", i, " is wrong after a write that succeeded"));
    }
    verified += spans[i].length;
  }
  return verified;
}

// The barriers order the loop's copies with our reads through the other
// process, where TSan cannot follow. A call that visits the loop shows it that
// order. Other builds leave it out, since a woken loop would flatter latency.
void ShowOrderToSanitizer([[maybe_unused]] const kvferry::Agent& agent) {
#ifdef __SANITIZE_THREAD__
  (void)agent.Stats();
#endif
}

// Sums up both sides' outcomes.
BenchOutcome Combine(const std::vector<BenchOutcome>& sides) {
  BenchOutcome both = sides[kSender];
  const BenchOutcome& receiver = sides[kReceiver];
  if (both.seconds.empty()) {
    both.seconds = receiver.seconds;
    both.transport = receiver.transport;
  }
  both.bytes_verified = receiver.bytes_verified;
  both.cpu_seconds += receiver.cpu_seconds;
  both.memory_beyond_pool =
      std::max(both.memory_beyond_pool, receiver.memory_beyond_pool);
  return both;
}

}  // namespace

BenchOutcome RunBenchRank(Team& team, const BenchJob& job) {
  const bool sends = team.rank() == kSender;
  const bool starts = sends != job.reads;
  const std::unique_ptr<Memory> pool =
      AllocateMemory(job.pool_size, job.memory);
  const kvferry::Agent agent(job.options);
  const kvferry::Region region =
      agent.Register(pool->address(), job.pool_size, job.memory);
  const kvferry::Grant grant =
      starts ? kvferry::Grant()
             : agent.OpenGrantFor(
                   job.reads ? KVF_ACCESS_READ : KVF_ACCESS_WRITE,
                   std::array{kvf_span{region.id(), 0, job.pool_size}});
  const std::vector<Introduction> sides =
      team.AllGather(Introduction{agent.Info(), region.id(), grant.token()});
  const Introduction& other = sides[sends ? kReceiver : kSender];
  const kvferry::Peer peer =
      starts ? agent.AddPeer(other.agent_info) : kvferry::Peer();
  SpanShuffler sources(job, kSender, sides[kSender].region);
  SpanShuffler destinations(job, kReceiver, sides[kReceiver].region);

  BenchOutcome outcome;
  for (uint32_t round = 0; round <= job.rounds; ++round) {
    const Pattern pattern = Pattern(job.seed).Branch(round);
    const std::vector<kvf_span> destination = destinations.Next();
    std::vector<kvf_span> source;
    if (sends || starts) source = sources.Next();
    if (sends) Fill(*pool, source, pattern);
    team.Barrier();
    const double cpu_before = CpuSeconds();
    if (starts) {
      const kvf_list from = kvferry::AsList(source),
                     to = kvferry::AsList(destination);
      const double start = Now();
      const kvferry::Op transfer = job.reads
                                       ? peer.Read(other.token, from, to)
                                       : peer.Write(other.token, from, to);
      const kvferry::Result result = transfer.Wait();
      outcome.seconds.push_back(Now() - start);
      if (!result.ok()) {
        throw std::runtime_error(Cat(job.reads ? "a read" : "a write",
                                     " failed: ", kvf_code_name(result.code),
                                     ": ", result.message));
      }
      outcome.transport = result.transport;
    }
    team.Barrier();
    outcome.cpu_seconds += CpuSeconds() - cpu_before;
    if (!sends) {
      ShowOrderToSanitizer(agent);
      outcome.bytes_verified += Verify(*pool, destination, pattern);
      ShowOrderToSanitizer(agent);
    }
    // The first write connects and allocates staging, and does not count.
    if (round == 0) outcome = {};
  }
  const uint64_t peak = PeakResidentMemory();
  outcome.memory_beyond_pool = peak - std::min(peak, job.pool_size);
  outcome.staging_capacity = agent.Stats().staging_capacity_bytes;
  return Combine(team.AllGather(outcome));
}

}  // namespace kvf::cli
