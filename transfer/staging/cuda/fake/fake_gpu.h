// Two fake GPUs behind the runtime table. Queued work runs later, on another
// thread, in a random order across streams, and a fault fails every later call.
// Misuse that a real GPU would punish only sometimes aborts the process.
//
// It follows our reading of the CUDA manual, and says nothing of real hardware.
#ifndef KVFERRY_TRANSFER_STAGING_CUDA_FAKE_FAKE_GPU_H_
#define KVFERRY_TRANSFER_STAGING_CUDA_FAKE_FAKE_GPU_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "transfer/staging/cuda/seam/runtime.h"

namespace kvf::cuda::fake {

const kvf_cuda_runtime& Runtime();

// The rest steers it. All of it is thread-safe. Calls are named as in the
// table.

// Clears faults, holds and counts.
void Reset();
// While held, no stream advances.
void HoldDevice(bool held);
// Queues a step that is over once `passable` returns true.
void Gate(void* stream, std::function<bool()> passable);
void SetCapturing(void* stream, bool capturing);
// Runs `hook` before each such call, which fails if it returns an error.
void Intercept(const std::string& call, std::function<int()> hook);
// A fault in a kernel: queued work is dropped.
void Latch(int error);
// Makes two adjacent allocations of the one that holds `address`.
void SplitAllocation(uint64_t address);
// A kernel that writes to the allocation that holds `address` then faults.
void MakeReadOnly(uint64_t address);
// Where the bytes of device memory really are; null unless one allocation has
// them.
std::byte* Backing(uint64_t address, size_t length);

int CallCount(const std::string& call);
// Streams, events, allocations and pins.
size_t LiveObjects();
// Of this thread, or -1.
int CurrentDevice();

}  // namespace kvf::cuda::fake

#endif  // KVFERRY_TRANSFER_STAGING_CUDA_FAKE_FAKE_GPU_H_
