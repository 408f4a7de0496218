#ifndef KVFERRY_TRANSFER_STAGING_CUDA_LAUNCH_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_LAUNCH_H_

#include <cuda_runtime_api.h>

#include "transfer/staging/cuda/seam/runtime.h"

namespace kvf::cuda {

cudaError_t Launch(kvf_cuda_launch launch, cudaStream_t stream);
cudaError_t Launch(kvf_cuda_transcode launch, cudaStream_t stream);

}  // namespace kvf::cuda

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_LAUNCH_H_
