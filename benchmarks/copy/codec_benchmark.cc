// Compression and conversion between a cold 512 MiB cache, in shuffled 32 KiB
// spans, and 1 MiB chunks. Rates are of the cache's bytes. Usage: [FLAGS]
// [FILE], where FILE holds bfloat16 values; without it they are normally
// distributed.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <string>

#include "transfer/staging/codec/samples.h"
#include "transfer/staging/host/copy.h"
#include "transfer/staging/host/stream.h"

namespace kvf {
namespace {

constexpr uint64_t kCacheBytes = 512 << 20;
constexpr uint64_t kSpan = 32 << 10;
constexpr uint64_t kChunk = 1 << 20;

CopyList Shuffled(const codec::Bytes& cache, std::vector<Segment> segments) {
  std::vector<Extent> spans;
  const auto first = (reinterpret_cast<uint64_t>(cache.data()) + 63) / 64 * 64;
  for (uint64_t at = 0; at < kCacheBytes; at += kSpan)
    spans.push_back({first + at, kSpan});
  std::ranges::shuffle(spans, std::mt19937_64(spans.size()));
  return {{}, std::move(spans), {}, std::move(segments)};
}

// `move` takes a chunk's position in the cache, and returns its staged length.
void Register(const std::string& name,
              const std::function<uint64_t(uint64_t)>& move) {
  benchmark::RegisterBenchmark(name, [move](benchmark::State& state) {
    static uint64_t position = 0;
    uint64_t staged = 0;
    while (state.KeepRunning())
      staged += move(position = (position + kChunk) % kCacheBytes);
    const auto bytes = state.iterations() * static_cast<int64_t>(kChunk);
    state.SetBytesProcessed(bytes);
    state.counters["ratio"] =
        static_cast<double>(bytes) / static_cast<double>(staged);
  })->Unit(benchmark::kMicrosecond);
}

void Run(const codec::Bytes& values) {
  codec::Bytes cache, staging(2 * kChunk);
  while (cache.size() <= kCacheBytes + 64)
    cache.insert(cache.end(), values.begin(), values.end());
  const CopyList plain = Shuffled(cache, {});
  const CopyList narrowing = Shuffled(
      cache, {{0, 0, {ElementType::kBfloat16}, {ElementType::kE4m3, 0.1}},
              {kCacheBytes, kCacheBytes / 2}});
  codec::Bytes first(kChunk);
  Gather(plain, 0, kChunk, first.data());
  const codec::Bytes compressed = codec::Compressed(first);

  Register("gather/plain", [&](uint64_t at) {
    Gather(plain, at, kChunk, staging.data());
    return kChunk;
  });
  for (const codec::Kernels* kernels : codec::SupportedKernels()) {
    Register(std::string("gather/compress/") + kernels->name, [&, kernels](
                                                                  uint64_t at) {
      codec::ChunkCompressor compressor(staging.data(), kChunk, *kernels);
      GatherCompressed(plain, at, 0, kChunk, compressor);
      return compressor.Finish();
    });
  }
  Register("gather/to_fp8", [&](uint64_t at) {
    GatherStream(narrowing, at / 2, {staging.data(), kChunk / 2});
    return kChunk / 2;
  });
  Register("scatter/plain", [&](uint64_t at) {
    Scatter(plain, at, kChunk, first.data(), Stores::kStreaming);
    return kChunk;
  });
  for (const codec::Kernels* kernels : codec::SupportedKernels()) {
    Register(std::string("scatter/expand/") + kernels->name,
             [&, kernels](uint64_t at) {
               if (!ScatterCompressed(plain, at, 0, kChunk, compressed,
                                      Stores::kStreaming, *kernels))
                 std::abort();
               return compressed.size();
             });
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kvf

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed)
  if (argc < 2) {
    kvf::Run(kvf::codec::NormalValues(kvf::ElementType::kBfloat16, 16 << 20,
                                      random));
    return 0;
  }
  std::ifstream file(argv[1], std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.empty() || text.size() % 2 != 0) {
    std::cerr << argv[1] << " holds no bfloat16 values\n";
    return 2;
  }
  const auto bytes = std::as_bytes(std::span(text));
  kvf::Run({bytes.begin(), bytes.end()});
}
