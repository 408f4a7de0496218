#ifndef KVFERRY_TRANSFER_STAGING_CUDA_LANE_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_LANE_H_

#include <cstdint>
#include <optional>

#include "transfer/staging/copy_engine.h"
#include "transfer/staging/cuda/device.h"
#include "transfer/staging/cuda/transcoder.h"

namespace kvf::cuda {

// A stream of our own, which runs one round of one job at a time. It is used
// and destroyed inside a DeviceScope.
class Lane {
 public:
  // Also runs both kernels once: a first launch loads its module, which may
  // wait for the whole device.
  static absl::StatusOr<Lane> Open(Device device, uint32_t blocks);

  // Queues a round that begins `offset` bytes into the job, and returns its
  // length. `view` is the job's staging memory as the device sees it. The last
  // round has been polled to its end. A job that transcodes is one round.
  uint64_t Start(const CopyJob& job, uint64_t offset, uint64_t view);
  // Empty until the device has let go of the round, even if it has failed.
  // Then, the job's compressed length, if it has one.
  std::optional<absl::StatusOr<uint64_t>> Poll();

 private:
  Lane(Device device, uint32_t blocks)
      : device_(device), blocks_(blocks), transcoder_(device, 8 * blocks) {}

  absl::Status Warm();
  // Keeps the round's first error. Returns whether there has been none.
  bool Note(int error, std::string_view doing);
  bool CopyLongRun(bool gathers, Extent run, uint64_t staging);
  // Queues as much as one launch holds of bytes [position, position + length)
  // of the list, and returns how much. The copy engines know their other side
  // as `address`, and kernels as `view`.
  uint64_t QueueCopy(const CopyJob& job, uint64_t position, uint64_t length,
                     uint64_t address, uint64_t view);
  void QueueTranscodingStep();
  // Runs `queue`, and marks the end of what it has queued.
  void Queue(absl::FunctionRef<void()> queue);

  Device device_;
  uint32_t blocks_;
  Handle stream_{nullptr, nullptr};
  Handle finished_{nullptr, nullptr};
  Handle host_table_{nullptr, nullptr};
  Handle device_table_{nullptr, nullptr};
  Transcoder transcoder_;
  absl::Status status_;
};

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_LANE_H_
