#include "transfer/staging/cuda/cuda_engine.h"

#include <optional>
#include <utility>
#include <vector>

#include "transfer/staging/cuda/copier.h"
#include "transfer/staging/cuda/fences.h"
#include "transfer/staging/host/copy.h"
#include "transfer/staging/host/outcomes.h"

namespace kvf::cuda {
namespace {

bool HasHostWork(const CopyJob& job) { return job.with_checksum || job.stage; }

absl::Status BeforeScatter(const CopyJob& job) {
  const std::span staged = job.staged();
  if (job.stage && !job.stage->Undo(staged, 0, staged.size()))
    return kStageRefused;
  if (job.with_checksum &&
      Checksum(staged.data(), staged.size()) != job.checksum)
    return kChecksumMismatch;
  return absl::OkStatus();
}

// Returns the checksum.
uint64_t AfterGather(const CopyJob& job) {
  const std::span staged = job.staged();
  if (job.stage) job.stage->Apply(staged, 0, staged.size());
  return job.with_checksum ? Checksum(staged.data(), staged.size()) : 0;
}

// Work on staged bytes, pinning and unpinning are slow, so none shares the
// thread that keeps the device fed.
class CudaEngine final : public CopyEngine {
 public:
  CudaEngine(Device device, std::vector<Lane> lanes,
             const std::function<void()>& wake)
      : device_(device),
        outcomes_(wake),
        copier_(
            std::in_place, device, std::move(lanes),
            [this](std::unique_ptr<PendingJob> pending, absl::Status status) {
              Copied(std::move(pending), std::move(status));
            }),
        fences_(device, wake) {
    feeder_.Post([this] { scope_.emplace(device_); });
  }

  ~CudaEngine() override {
    feeder_.PostLast([this] {
      copier_.reset();
      scope_.reset();
    });
  }

  void Submit(CopyJob job) override {
    auto pending = std::make_unique<PendingJob>(std::move(job), outcomes_);
    if (!HasHostWork(pending->job()) ||
        pending->job().direction == CopyJob::Direction::kGather) {
      return Copy(std::move(pending));
    }
    stager_.Post([this, pending = std::move(pending)]() mutable {
      absl::Status status = BeforeScatter(pending->job());
      if (status.ok()) return Copy(std::move(pending));
      PendingJob::Finish(std::move(pending), std::move(status));
    });
  }

  bool Poll(std::vector<CopyDone>& done) override {
    outcomes_.Take(done);
    return false;
  }

  void Forget(const StagingMemory& staging) override {
    feeder_.Post([this, key = &staging] {
      if (auto pin = copier_->TakePin(key)) {
        unpinner_.Post([pin = std::move(pin)]() mutable { pin.reset(); });
      }
    });
  }

  absl::Status CheckMemory(uint64_t address, uint64_t length) override {
    const DeviceScope scope(device_);
    KVF_RETURN_IF_ERROR(scope.status());
    return device_.CheckOwns(address, length);
  }

  absl::StatusOr<std::optional<uint64_t>> FindReadOnly(
      std::span<const Extent> ranges) override {
    const DeviceScope scope(device_);
    KVF_RETURN_IF_ERROR(scope.status());
    for (const Extent& range : ranges) {
      auto found = device_.FindReadOnly(range.address, range.length);
      if (!found.ok() || *found) return found;
    }
    return std::nullopt;
  }

  absl::StatusOr<std::shared_ptr<Fence>> MakeFence(kvf_ready ready) override {
    return fences_.Watch(ready);
  }

 private:
  void Copy(std::unique_ptr<PendingJob> pending) {
    feeder_.Post([this, pending = std::move(pending)]() mutable {
      if (!scope_->status().ok())
        return PendingJob::Finish(std::move(pending), scope_->status());
      if (copier_->HasPin(pending->job().staging.get()))
        return copier_->Add(std::move(pending));
      pinner_.Post([this, pending = std::move(pending)]() mutable {
        PinThenCopy(std::move(pending));
      });
    });
  }

  void PinThenCopy(std::unique_ptr<PendingJob> pending) {
    const DeviceScope scope(device_);
    if (!scope.status().ok())
      return PendingJob::Finish(std::move(pending), scope.status());
    auto pin = Pin::Make(device_, pending->job().staging);
    if (!pin.ok()) return PendingJob::Finish(std::move(pending), pin.status());
    feeder_.Post(
        [this, pending = std::move(pending), pin = *std::move(pin)]() mutable {
          copier_->AddPin(pending->job().staging.get(), std::move(pin));
          copier_->Add(std::move(pending));
        });
  }

  void Copied(std::unique_ptr<PendingJob> pending, absl::Status status) {
    if (!status.ok() || !HasHostWork(pending->job()) ||
        pending->job().direction == CopyJob::Direction::kScatter) {
      return PendingJob::Finish(std::move(pending), std::move(status));
    }
    stager_.Post([pending = std::move(pending)]() mutable {
      const uint64_t checksum = AfterGather(pending->job());
      PendingJob::Finish(std::move(pending), absl::OkStatus(), checksum);
    });
  }

  const Device device_;
  Outcomes outcomes_;
  // These two are the feeder's.
  std::optional<DeviceScope> scope_;
  std::optional<Copier> copier_;
  FenceWatcher fences_;
  Worker unpinner_{"kvferry-unpin"};
  Worker pinner_{"kvferry-pin"};
  Worker stager_{"kvferry-stage"};
  Worker feeder_{"kvferry-cuda", [this] {
                   return copier_ ? copier_->Advance()
                                  : Worker::Watch::kNothing;
                 }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<CopyEngine>> OpenEngine(
    Device device, std::function<void()> wake, Grid grid) {
  const DeviceScope scope(device);
  KVF_RETURN_IF_ERROR(scope.status());
  std::vector<Lane> lanes;
  while (lanes.size() < size_t{2} * grid.lanes) {
    KVF_ASSIGN_OR_RETURN(Lane lane, Lane::Open(device, grid.blocks));
    lanes.push_back(std::move(lane));
  }
  return std::make_unique<CudaEngine>(device, std::move(lanes), wake);
}

}  // namespace kvf::cuda
