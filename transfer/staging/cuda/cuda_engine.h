#ifndef KVFERRY_TRANSFER_STAGING_CUDA_CUDA_ENGINE_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_CUDA_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "transfer/staging/copy_engine.h"
#include "transfer/staging/cuda/device.h"

namespace kvf::cuda {

// Copy kernels take SMs from the model: at most lanes * blocks in each
// direction.
struct Grid {
  uint32_t lanes = 3;
  uint32_t blocks = 2;
};

// No thread but the engine's own and the callers' of its checks and MakeFence
// calls the runtime. Destroying the engine may wait for all work on the device.
absl::StatusOr<std::unique_ptr<CopyEngine>> OpenEngine(
    Device device, std::function<void()> wake, Grid grid = {});

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_CUDA_ENGINE_H_
