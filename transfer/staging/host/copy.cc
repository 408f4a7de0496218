#include "transfer/staging/host/copy.h"

#include <algorithm>
#include <array>

#include "transfer/staging/host/bytes.h"
#include "transfer/staging/host/cursor.h"
#include "transfer/staging/host/planes.h"

namespace kvf {
namespace {

constexpr size_t kRunsPerBatch = 256;
// Bytes that are read again at once go in steps that stay in the nearest
// caches.
constexpr uint64_t kStep = 32 << 10;

// Calls `move_runs(runs, count, offset)` and `move_plane(plane, offset)` for
// the next `length` bytes. `offset` counts the bytes that came before.
template <typename MoveRuns, typename MovePlane>
void Walk(Cursor& cursor, uint64_t length, MoveRuns move_runs,
          MovePlane move_plane) {
  std::array<Extent, kRunsPerBatch> runs;
  for (uint64_t left = length; left > 0;) {
    const uint64_t offset = length - left;
    if (cursor.at_plane()) {
      move_plane(cursor.TakePlane(left), offset);
    } else {
      move_runs(runs.data(), cursor.TakeRuns(runs, left), offset);
    }
  }
}

void GatherNext(Cursor& cursor, uint64_t length, std::byte* staging,
                Stores stores, const Kernels& kernels) {
  Walk(
      cursor, length,
      [&](const Extent* runs, size_t count, uint64_t offset) {
        kernels.gather(runs, count, staging + offset, stores);
      },
      [&](const Plane& plane, uint64_t offset) {
        GatherPlane(plane, staging + offset);
      });
}

void GatherHashed(Cursor& cursor, uint64_t length, std::byte* staging,
                  Stores stores, HashState& hash, const Kernels& kernels) {
  const bool aligned =
      reinterpret_cast<uintptr_t>(hash.staged) % kCacheLine == 0;
  Walk(
      cursor, length,
      [&](const Extent* runs, size_t count, uint64_t offset) {
        aligned
            ? kernels.gather_hashed(runs, count, staging + offset, stores, hash)
            : kernels.gather(runs, count, staging + offset, Stores::kCached);
      },
      [&](const Plane& plane, uint64_t offset) {
        GatherPlane(plane, staging + offset);
        kernels.hash_up_to(hash, staging + offset);
      });
}

// Short runs cannot be streamed, so they are put together first.
void GatherThroughBounce(Cursor& cursor, uint64_t length, std::byte* staging,
                         const Kernels& kernels) {
  alignas(kCacheLine) std::array<std::byte, kStep> bounce;
  for (uint64_t done = 0; done < length; done += kStep) {
    const Extent run{reinterpret_cast<uint64_t>(bounce.data()),
                     std::min(kStep, length - done)};
    GatherNext(cursor, run.length, bounce.data(), Stores::kCached, kernels);
    kernels.gather(&run, 1, staging + done, Stores::kStreaming);
  }
}

}  // namespace

void Gather(const CopyList& list, uint64_t position, uint64_t length,
            std::byte* staging, Stores stores, HashState* hash,
            const Kernels& kernels) {
  if (length == 0) return;
  Cursor cursor(list, position);
  if (hash != nullptr) {
    GatherHashed(cursor, length, staging, stores, *hash, kernels);
  } else if (stores == Stores::kStreaming && cursor.at_plane()) {
    GatherThroughBounce(cursor, length, staging, kernels);
  } else {
    GatherNext(cursor, length, staging, stores, kernels);
  }
  if (stores == Stores::kStreaming) kernels.fence();
}

void Scatter(const CopyList& list, uint64_t position, uint64_t length,
             const std::byte* staging, Stores stores, const Kernels& kernels) {
  if (length == 0) return;
  Cursor cursor(list, position);
  Walk(
      cursor, length,
      [&](const Extent* runs, size_t count, uint64_t offset) {
        kernels.scatter(runs, count, staging + offset, stores);
      },
      [&](const Plane& plane, uint64_t offset) {
        ScatterPlane(plane, staging + offset);
      });
  if (stores == Stores::kStreaming) kernels.fence();
}

uint64_t Checksum(const std::byte* bytes, size_t length) {
  const Kernels& kernels = BestKernels();
  HashState hash;
  kernels.hash_start(hash, bytes, length);
  return kernels.hash_value(hash);
}

}  // namespace kvf
