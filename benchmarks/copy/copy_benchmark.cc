// Host gather and scatter between a cold 1 GiB cache and 1 MiB chunks. Each
// case is named operation/layout/method, and "memcpy", one call for each run,
// is the baseline. Compare cases only within one run.
#include <benchmark/benchmark.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "transfer/staging/host/bytes.h"
#include "transfer/staging/host/copy.h"

namespace kvf {
namespace {

constexpr uint64_t kCacheBytes = 1 << 30;
constexpr uint64_t kListBytes = 256 << 20;
constexpr uint64_t kChunk = 1 << 20;
constexpr uint64_t kWindow = 4;
constexpr uint64_t kHugePage = 2 << 20;

struct Layout {
  std::string name;
  Shape shape;    // Of rank 0 for plain extents.
  uint64_t slot;  // The cache is cut into slots, and each holds one shape.
  uint64_t misalignment = 0;
};

std::vector<Layout> Layouts() {
  constexpr uint64_t kBlock = 32 << 10;  // 16 tokens, 8 heads, 128 dims of 2 B.
  return {
      {"64B", {64}, 64},
      {"256B", {256}, 256},
      {"256B_unaligned", {256}, 256, 16},
      {"4KiB", {4096}, 4096},
      {"32KiB", {kBlock}, kBlock},
      {"1MiB", {kChunk}, kChunk},
      {"head_split", {512, 1, {{{16, 2048}}}}, kBlock},
      {"heads_first", {256, 2, {{{16, 256}, {8, 4096}}}}, kBlock},
      {"tiles", {32, 2, {{{16, 32}, {64, 512}}}}, kBlock},
      {"packed_keys", {16, 2, {{{16, 16}, {128, 256}}}}, kBlock},
      {"transposed_2B", {2, 2, {{{16, 2}, {1024, 32}}}}, kBlock},
      {"transposed_1B", {1, 2, {{{16, 1}, {2048, 16}}}}, kBlock},
  };
}

std::byte* Allocate(uint64_t bytes) {
  void* memory = std::aligned_alloc(kHugePage, bytes);
  madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(std::memset(memory, 1, bytes));
}

CopyList Shuffled(const Layout& layout) {
  static const std::byte* const cache = Allocate(kCacheBytes + kHugePage);
  const uint64_t base = reinterpret_cast<uint64_t>(cache) + layout.misalignment;
  std::vector<uint64_t> offsets(kCacheBytes / layout.slot);
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = i * layout.slot;
  std::ranges::shuffle(offsets, std::mt19937_64(offsets.size()));
  offsets.resize(kListBytes / layout.shape.bytes());
  if (layout.shape.rank > 0) {
    const auto shared = std::make_shared<std::vector<uint64_t>>(offsets);
    return {{}, {}, {{base, layout.shape, shared}}};
  }
  std::vector<Extent> extents;
  extents.reserve(offsets.size());
  for (const uint64_t offset : offsets) {
    extents.push_back({base + offset, layout.shape.run});
  }
  return {{}, std::move(extents), {}};
}

// Moves the chunk at a position.
using Method = std::function<void(const CopyList&, uint64_t, std::byte*)>;

void Measure(benchmark::State& state, const Layout& layout,
             const Method& method) {
  static std::byte* const staging = Allocate(kWindow * kChunk);
  static std::string shuffled_name;
  static CopyList list;
  static uint64_t chunk = 0;
  if (shuffled_name != layout.name) list = Shuffled(layout);
  shuffled_name = layout.name;
  while (state.KeepRunning()) {
    ++chunk;
    method(list, chunk * kChunk % kListBytes,
           staging + chunk % kWindow * kChunk);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kChunk));
}

template <bool kGathers>
void MemcpyExtents(const CopyList& list, uint64_t position,
                   std::byte* staging) {
  auto [index, skip] = list.Locate(position);
  for (uint64_t done = 0; done < kChunk; skip = 0) {
    const Extent extent = list.extents()[index++];
    const uint64_t length = std::min(extent.length - skip, kChunk - done);
    std::byte* cached = BytesAt(extent.address + skip);
    std::memcpy(kGathers ? staging + done : cached,
                kGathers ? cached : staging + done, length);
    done += length;
  }
}

void Register(const std::string& operation, const Layout& layout,
              const std::string& name, const Method& method) {
  benchmark::RegisterBenchmark(operation + "/" + layout.name + "/" + name,
                               Measure, layout, method)
      ->Unit(benchmark::kMicrosecond);
}

void RegisterKernels(const Layout& layout, const Kernels* kernels,
                     Stores stores) {
  const std::string name = std::string(kernels->name) +
                           (stores == Stores::kCached ? "" : "_streaming");
  for (const bool checked : {false, true}) {
    const std::string suffix = checked ? "_checksum" : "";
    Register("gather", layout, name + suffix,
             [=](const CopyList& list, uint64_t position, std::byte* staging) {
               HashState hash;
               kernels->hash_start(hash, staging, kChunk);
               Gather(list, position, kChunk, staging, stores,
                      checked ? &hash : nullptr, *kernels);
             });
    Register("scatter", layout, name + suffix,
             [=](const CopyList& list, uint64_t position, std::byte* staging) {
               HashState hash;
               kernels->hash_start(hash, staging, kChunk);
               if (checked) kernels->hash_up_to(hash, staging + kChunk);
               Scatter(list, position, kChunk, staging, stores, *kernels);
             });
  }
}

void RegisterAll() {
  for (const Layout& layout : Layouts()) {
    if (layout.shape.rank == 0) {
      Register("gather", layout, "memcpy", MemcpyExtents<true>);
      Register("scatter", layout, "memcpy", MemcpyExtents<false>);
    }
    for (const Kernels* kernels : SupportedKernels()) {
      RegisterKernels(layout, kernels, Stores::kCached);
      RegisterKernels(layout, kernels, Stores::kStreaming);
    }
  }
}

}  // namespace
}  // namespace kvf

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  kvf::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
