#include "transfer/staging/host/host_engine.h"

#include <condition_variable>
#include <mutex>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "transfer/base/thread.h"
#include "transfer/staging/host/device_probe.h"
#include "transfer/staging/host/mappings.h"
#include "transfer/staging/host/outcomes.h"
#include "transfer/staging/host/scheduler.h"

namespace kvf {
namespace {

constexpr Duration kPollTime = std::chrono::milliseconds(1);
// A smaller one is done sooner than a thread wakes.
constexpr uint64_t kSmallestHelpedJob = 128 << 10;

class HostEngine : public CopyEngine {
 public:
  void Forget(const StagingMemory& /*staging*/) final {}

  absl::Status CheckMemory(uint64_t address, uint64_t /*length*/) final {
    if (!IsDeviceMemory(address)) return absl::OkStatus();
    return Invalid("0x", absl::Hex(address),
                   " is CUDA memory, but was given as host memory");
  }

  absl::StatusOr<std::optional<uint64_t>> FindReadOnly(
      std::span<const Extent> ranges) final {
    return kvf::FindReadOnly(ranges);
  }

  absl::StatusOr<std::shared_ptr<Fence>> MakeFence(kvf_ready /*ready*/) final {
    return Invalid(
        "a CUDA event or stream cannot say when host memory is ready: wait for "
        "it first, and pass KVF_READY_NOW");
  }
};

class InlineEngine final : public HostEngine {
 public:
  void Submit(CopyJob job) override { scheduler_.Add(std::move(job)); }

  bool Poll(std::vector<CopyDone>& done) override {
    if (!scheduler_.has_piece()) return false;
    const Time deadline = Clock::now() + kPollTime;
    const size_t before = done.size();
    do {
      const Scheduler::Piece piece = scheduler_.Claim();
      piece.Run();
      if (auto outcome = scheduler_.Complete(piece)) {
        done.push_back(*std::move(outcome));
      }
      // A finished chunk goes on its way before another large one is begun.
      if (done.size() > before && !scheduler_.has_small_job()) break;
    } while (scheduler_.has_piece() && Clock::now() < deadline);
    return scheduler_.has_piece();
  }

 private:
  Scheduler scheduler_;
};

class ThreadedEngine final : public HostEngine {
 public:
  explicit ThreadedEngine(std::function<void()> wake)
      : outcomes_(std::move(wake)) {}

  ~ThreadedEngine() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    has_work_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  // Not in the constructor, so that if one cannot start the others are joined.
  void Start(size_t threads) {
    workers_.reserve(threads);
    for (size_t i = 0; i < threads; ++i) {
      workers_.push_back(StartThread("kvferry-copy", [this] { Work(); }));
    }
  }

  void Submit(CopyJob job) override {
    outcomes_.Expect();
    const uint64_t ticket = job.ticket;
    try {
      const std::lock_guard lock(mutex_);
      scheduler_.Add(std::move(job));
    } catch (const std::bad_alloc&) {
      const Time now = Clock::now();
      return outcomes_.Add({.ticket = ticket,
                            .status = kOutOfHeap,
                            .started = now,
                            .finished = now});
    }
    has_work_.notify_one();
  }

  bool Poll(std::vector<CopyDone>& done) override {
    outcomes_.Take(done);
    return false;
  }

 private:
  void Work() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return stopping_ || scheduler_.has_piece(); });
      if (stopping_) return;
      const Scheduler::Piece piece = scheduler_.Claim();
      const bool more = scheduler_.has_piece();
      lock.unlock();
      if (more) has_work_.notify_one();
      piece.Run();
      lock.lock();
      if (auto outcome = scheduler_.Complete(piece)) {
        lock.unlock();
        outcomes_.Add(*std::move(outcome));
        lock.lock();
      }
    }
  }

  Outcomes outcomes_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  Scheduler scheduler_;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

// The loop copies, but for the large jobs that other cores can take.
class HelpedEngine final : public HostEngine {
 public:
  HelpedEngine(std::function<void()> wake, size_t spare_threads)
      : has_spare_(spare_threads > 0), helper_(std::move(wake)) {
    helper_.Start(std::max<size_t>(spare_threads, 1));
  }

  void Submit(CopyJob job) override {
    if ((has_spare_ || job.loop_is_busy) && job.length >= kSmallestHelpedJob) {
      return helper_.Submit(std::move(job));
    }
    loop_.Submit(std::move(job));
  }

  bool Poll(std::vector<CopyDone>& done) override {
    const bool more = loop_.Poll(done);
    helper_.Poll(done);
    return more;
  }

 private:
  const bool has_spare_;
  InlineEngine loop_;
  ThreadedEngine helper_;
};

}  // namespace

std::unique_ptr<CopyEngine> MakeHostEngine(std::optional<size_t> threads,
                                           std::function<void()> wake,
                                           size_t cpus) {
  if (!threads)
    return std::make_unique<HelpedEngine>(std::move(wake),
                                          SpareCopyThreads(cpus));
  if (*threads == 0) return std::make_unique<InlineEngine>();
  auto engine = std::make_unique<ThreadedEngine>(std::move(wake));
  engine->Start(*threads);
  return engine;
}

}  // namespace kvf
