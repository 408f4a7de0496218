#ifndef KVFERRY_TESTING_SIM_FAKE_COPY_ENGINE_H_
#define KVFERRY_TESTING_SIM_FAKE_COPY_ENGINE_H_

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "testing/sim/fake_memory.h"
#include "testing/sim/shadow.h"
#include "transfer/staging/copy_engine.h"

namespace kvf::sim {

// Copies late and out of order, each byte past the model. In a storm it also
// fails.
class FakeCopyEngine final : public CopyEngine {
 public:
  static constexpr Duration kLongestCopy = milliseconds(30);

  FakeCopyEngine(Schedule& schedule, Life& life, Shadow& shadow)
      : schedule_(schedule), life_(life), shadow_(shadow) {}

  void Submit(CopyJob job) override {
    const Duration delay = life_.stormy && schedule_.OneIn(16)
                               ? schedule_.UpTo(kLongestCopy)
                               : schedule_.Delay();
    schedule_.After(delay, [this, job = std::move(job)] {
      if (life_.dead) return;
      done_.push_back(Run(job));
      life_.wake();
    });
  }
  bool Poll(std::vector<CopyDone>& done) override {
    done.insert(done.end(), done_.begin(), done_.end());
    done_.clear();
    return false;
  }
  void Forget(const StagingMemory& /*staging*/) override {}
  absl::Status CheckMemory(uint64_t /*address*/, uint64_t /*length*/) override {
    return absl::OkStatus();
  }

  // Whatever `ready` says, it fires a little later.
  absl::StatusOr<std::shared_ptr<Fence>> MakeFence(
      kvf_ready /*ready*/) override {
    const Time fires = schedule_.now() + schedule_.UpTo(milliseconds(10));
    schedule_.At(fires, [this] { life_.wake(); });
    return std::make_shared<TimedFence>(schedule_, fires);
  }

 private:
  class TimedFence final : public Fence {
   public:
    TimedFence(Schedule& schedule, Time fires)
        : schedule_(schedule), fires_(fires) {}
    std::optional<absl::Status> Poll() override {
      return schedule_.now() < fires_ ? std::nullopt
                                      : std::optional(absl::OkStatus());
    }

   private:
    Schedule& schedule_;
    Time fires_;
  };

  static uint64_t SumOf(const CopyJob& job) {
    const std::byte* staged = job.staging->data() + job.staging_offset;
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(staged), job.length});
  }

  CopyDone Run(const CopyJob& job) {
    const bool gather = job.direction == CopyJob::Direction::kGather;
    if (!gather && job.with_checksum && SumOf(job) != job.checksum)
      return {job.ticket, Error(KVF_CORRUPTED, "the checksum differs")};
    std::byte* staged = job.staging->data() + job.staging_offset;
    if (!gather && job.stage && !job.stage->Undo(staged, 0, job.length))
      return {job.ticket, Error(KVF_CORRUPTED, "the stage refused it")};
    const bool fails = life_.stormy && schedule_.OneIn(100);
    Copy(job, fails ? job.length / 2 : job.length);
    if (fails) return {job.ticket, Error(KVF_DEVICE_ERROR, "injected")};
    if (gather && job.stage) job.stage->Apply(staged, 0, job.length);
    return {job.ticket, absl::OkStatus(),
            gather && job.with_checksum ? SumOf(job) : 0};
  }

  void CheckIsNotLent(const CopyJob& job, Pages& pages) {
    schedule_.Require(
        job.staging_is_shared || (!pages.lent && !pages.condemned),
        "a copy used a buffer that the transport still had");
    if (job.staging_is_shared && !pages.lent) pages.written_uncredited = true;
  }

  void Copy(const CopyJob& job, uint64_t length) {
    if (const auto* pooled = dynamic_cast<FakeMemory*>(job.staging.get()))
      CheckIsNotLent(job, pooled->pages());
    auto* staged =
        reinterpret_cast<uint8_t*>(job.staging->data() + job.staging_offset);
    const std::vector<Extent>& extents = job.list->extents();
    for (uint64_t at = 0; at < length;) {
      const auto [index, skip] = job.list->Locate(job.position + at);
      Extent run{};
      if (index < extents.size()) {
        run = {extents[index].address + skip, extents[index].length - skip};
      } else {
        const auto& [base, shape, offsets] =
            job.list->patterns()[index - extents.size()];
        const uint64_t inside = skip % shape.bytes();
        run = {base + (*offsets)[skip / shape.bytes()] +
                   shape.RunOffset(inside / shape.run) + inside % shape.run,
               shape.run - inside % shape.run};
      }
      for (uint64_t i = 0; i < run.length && at < length; ++i, ++at) {
        if (job.direction == CopyJob::Direction::kGather) {
          staged[at] = shadow_.Read(run.address + i);
        } else {
          shadow_.Write(run.address + i, staged[at]);
        }
      }
    }
  }

  Schedule& schedule_;
  Life& life_;
  Shadow& shadow_;
  std::vector<CopyDone> done_;
};

}  // namespace kvf::sim

#endif  // KVFERRY_TESTING_SIM_FAKE_COPY_ENGINE_H_
