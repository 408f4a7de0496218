#ifndef KVFERRY_TRANSFER_STAGING_CUDA_TRANSCODER_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_TRANSCODER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "transfer/staging/copy_engine.h"
#include "transfer/staging/cuda/device.h"

namespace kvf::cuda {

// A lane's means to convert and compress on the device, so that PCIe carries
// only what the wire will. A job goes a window at a time through scratch memory
// that is small enough to stay in the device's cache: the copy kernel moves
// between that and the list, and a transcoding kernel between that and staging.
class Transcoder {
 public:
  // Queues a copy of some of bytes [position, position + length) of the job's
  // list, to or from `scratch`. Returns how many.
  using CopyRound = absl::FunctionRef<absl::StatusOr<uint64_t>(
      uint64_t position, uint64_t length, uint64_t scratch)>;

  Transcoder(Device device, uint32_t blocks)
      : device_(device), blocks_(blocks) {}

  // Also queues both kernels once, to load them.
  absl::Status Open(void* stream);

  // `job` lives until Finish. `view` is its staging as the device sees it.
  void Begin(const CopyJob& job, uint64_t view);
  const CopyJob* job() const { return job_; }
  bool has_step() const { return job_ != nullptr && done_ < job_->length; }
  // The step before has run, since they share their tables.
  absl::Status QueueStep(void* stream, CopyRound copy);
  // Once every step has run. Returns a gather's compressed length, if any.
  absl::StatusOr<uint64_t> Finish();
  void Abandon() { job_ = nullptr; }

 private:
  // Host and device copies of one table.
  struct Mirror {
    Handle host{nullptr, nullptr};
    Handle device{nullptr, nullptr};
  };

  absl::Status Allocate(Mirror& mirror, size_t size) const;
  absl::Status Copy(const Handle& to, const Handle& from, size_t size,
                    void* stream) const;
  void ChooseWindow();
  void ListStretches();
  absl::Status Launch(void* stream) const;

  Device device_;
  uint32_t blocks_;
  Handle scratch_{nullptr, nullptr};
  Mirror stretches_;
  Mirror tally_;

  const CopyJob* job_ = nullptr;
  uint64_t done_ = 0;  // Of the job's stream, before the window.
  kvf_cuda_transcode window_{};
  // In the list: the window, and how far its copy has been queued.
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  uint64_t copied_ = 0;
};

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_TRANSCODER_H_
