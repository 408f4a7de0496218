#ifndef KVFERRY_TRANSFER_STAGING_HOST_HOST_ENGINE_H_
#define KVFERRY_TRANSFER_STAGING_HOST_HOST_ENGINE_H_

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "transfer/staging/copy_engine.h"

namespace kvf {

// The engine for host memory. With no threads it copies inside Poll, and never
// calls `wake`. With some, they share the jobs, and each large job among them.
// With no number given, SpareCopyThreads(cpus) take the large jobs. If that is
// none, one thread takes those of them that are marked `loop_is_busy`.
std::unique_ptr<CopyEngine> MakeHostEngine(std::optional<size_t> threads,
                                           std::function<void()> wake,
                                           size_t cpus = 1);

// A single one would do no more than the loop, and the host has other work.
constexpr size_t SpareCopyThreads(size_t cpus) {
  return cpus < 8 ? 0 : std::min<size_t>(cpus / 4, 8);
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_HOST_ENGINE_H_
