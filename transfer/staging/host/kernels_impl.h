// The body of each kernels_<instruction set>.cc, which supplies an `Isa` with
// CopyLine, StreamLine and Fence in an unnamed namespace.
//
// Everything here is a template on `Isa`, static or always inlined, and no
// library template is used. Otherwise the linker could pick an AVX-512 copy of
// some inline function for the whole program.
#ifndef KVFERRY_TRANSFER_STAGING_HOST_KERNELS_IMPL_H_
#define KVFERRY_TRANSFER_STAGING_HOST_KERNELS_IMPL_H_

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "transfer/staging/host/bytes.h"
#include "transfer/staging/host/kernels.h"

namespace kvf {

template <typename Isa>
class KernelsFor {
 public:
  static constexpr Kernels Named(const char* name) {
    return {name,       Gather,    GatherHashed, Scatter,
            Isa::Fence, HashStart, HashUpTo,     HashValue};
  }

 private:
  // How far prefetching runs ahead inside a run, and from one run to the next.
  static constexpr uint64_t kLead = 2048;
  static constexpr uint64_t kScoutLead = 4096;
  // A shorter run that splits cache lines gains nothing from streaming.
  static constexpr uint64_t kShortestRaggedStream = 256;
  static constexpr uint64_t kShortestInterleaved = 16 << 10;

  // Asks for the runs' first lines before their turn: the processor's own
  // prefetcher cannot guess where the next run begins.
  class Scout {
   public:
    Scout(const Extent* runs, size_t count) : next_(runs), end_(runs + count) {}

    template <void (*kPrefetch)(Extent)>
    void StayAheadOf(Extent run) {
      for (; lead_ <= kScoutLead && next_ != end_; ++next_) {
        kPrefetch(*next_);
        lead_ += Weight(*next_);
      }
      lead_ -= Weight(run);
    }

   private:
    static uint64_t Weight(Extent run) {
      return run.length < kCacheLine ? kCacheLine : Head(run);
    }

    const Extent* next_;
    const Extent* end_;
    uint64_t lead_ = 0;
  };

  static uint64_t Head(Extent run) {
    return run.length < kLead ? run.length : kLead;
  }

  static bool Streams(Extent to) {
    return to.length >= kShortestRaggedStream ||
           (to.address | to.length) % kCacheLine == 0;
  }

  template <bool kForWrite>
  static void PrefetchHead(Extent run) {
    const uint64_t end = run.address + Head(run);
    for (uint64_t line = run.address & ~(kCacheLine - 1); line < end;
         line += kCacheLine) {
      Prefetch<kForWrite>(BytesAt(line));
    }
  }

  // Streamed lines are never read, so fetching them would only waste bandwidth.
  static void PrefetchUnstreamed(Extent run) {
    if (!Streams(run)) return PrefetchHead<true>(run);
    const uint64_t end = run.address + run.length;
    if (run.address % kCacheLine != 0) Prefetch<true>(BytesAt(run.address));
    if (end % kCacheLine != 0) Prefetch<true>(BytesAt(end));
  }

  // Whole lines. Returns how many bytes those were.
  template <void (*kLine)(std::byte*, const std::byte*)>
  static uint64_t MoveLines(std::byte* to, const std::byte* from,
                            uint64_t length) {
    uint64_t done = 0;
    for (; done + kLead < length; done += kCacheLine) {
      Prefetch<false>(from + done + kLead);
      kLine(to + done, from + done);
    }
    for (; done + kCacheLine <= length; done += kCacheLine) {
      kLine(to + done, from + done);
    }
    return done;
  }

  // One stream of loads cannot keep the memory busy. Returns the bytes moved.
  static uint64_t MoveQuarters(std::byte* to, const std::byte* from,
                               uint64_t length) {
    const uint64_t quarter = length / 4 / kCacheLine * kCacheLine;
    for (uint64_t line = 0; line < quarter; line += kCacheLine) {
      for (uint64_t i = 0; i < 4; ++i)
        Isa::CopyLine(to + line + i * quarter, from + line + i * quarter);
    }
    return 4 * quarter;
  }

  [[gnu::always_inline]] static void Move(std::byte* to, const std::byte* from,
                                          uint64_t length, Stores stores) {
    if (length < kCacheLine) return CopyShort(to, from, length);
    const auto address = reinterpret_cast<uint64_t>(to);
    uint64_t done = -address % kCacheLine;
    if (done != 0) CopyShort(to, from, done);
    if (stores == Stores::kStreaming && Streams({address, length})) {
      done += MoveLines<Isa::StreamLine>(to + done, from + done, length - done);
    } else {
      if (stores == Stores::kInterleaved && length >= kShortestInterleaved)
        done += MoveQuarters(to + done, from + done, length - done);
      done += MoveLines<Isa::CopyLine>(to + done, from + done, length - done);
    }
    if (done != length) CopyShort(to + done, from + done, length - done);
  }

  static void Gather(const Extent* runs, size_t count, std::byte* staging,
                     Stores stores) {
    Scout scout(runs, count);
    for (size_t i = 0; i < count; ++i) {
      const Extent run = runs[i];
      scout.template StayAheadOf<PrefetchHead<false>>(run);
      Move(staging, BytesAt(run.address), run.length, stores);
      staging += run.length;
    }
  }

  static void Scatter(const Extent* runs, size_t count,
                      const std::byte* staging, Stores stores) {
    Scout scout(runs, count);
    for (size_t i = 0; i < count; ++i) {
      const Extent run = runs[i];
      if (stores == Stores::kStreaming) {
        scout.template StayAheadOf<PrefetchUnstreamed>(run);
      } else {
        scout.template StayAheadOf<PrefetchHead<true>>(run);
      }
      Move(BytesAt(run.address), staging, run.length, stores);
      staging += run.length;
    }
  }

  // XXH3 by its parts, since its streaming calls cost too much for one line.
  static constexpr uint64_t kLinesPerBlock =
      (sizeof XXH3_kSecret - XXH_STRIPE_LEN) / XXH_SECRET_CONSUME_RATE;
  static const xxh_u8* LastSecret() {
    return XXH3_kSecret + sizeof XXH3_kSecret - XXH_STRIPE_LEN;
  }
  static_assert(XXH_STRIPE_LEN == kCacheLine);

  // The last line, whole or not, is left for HashValue.
  static bool HasLineToHash(const HashState& hash) {
    return hash.hashed + kCacheLine < hash.length;
  }

  [[gnu::always_inline]] static void HashLine(HashState& hash,
                                              const std::byte* line) {
    const uint64_t place = hash.hashed / kCacheLine % kLinesPerBlock;
    XXH3_accumulate_512(hash.accumulators, line,
                        XXH3_kSecret + place * XXH_SECRET_CONSUME_RATE);
    if (place == kLinesPerBlock - 1)
      XXH3_scrambleAcc(hash.accumulators, LastSecret());
    hash.hashed += kCacheLine;
  }

  [[gnu::always_inline]] static void CatchUp(HashState& hash,
                                             const std::byte* end) {
    while (hash.staged + hash.hashed + kCacheLine <= end && HasLineToHash(hash))
      HashLine(hash, hash.staged + hash.hashed);
  }

  template <void (*kLine)(std::byte*, const std::byte*)>
  static void GatherHashedWith(const Extent* runs, size_t count, std::byte* to,
                               HashState& state) {
    HashState hash = state;  // So that it can stay in registers.
    Scout scout(runs, count);
    for (size_t i = 0; i < count; ++i) {
      scout.template StayAheadOf<PrefetchHead<false>>(runs[i]);
      const std::byte* from = BytesAt(runs[i].address);
      const uint64_t length = runs[i].length;
      const uint64_t ragged = -reinterpret_cast<uint64_t>(to) % kCacheLine;
      uint64_t done = ragged < length ? ragged : length;
      if (done != 0) CopyShort(to, from, done);
      CatchUp(hash, to + done);
      for (; done + kCacheLine <= length && HasLineToHash(hash);
           done += kCacheLine) {
        if (done + kLead < length) Prefetch<false>(from + done + kLead);
        kLine(to + done, from + done);
        HashLine(hash, from + done);
      }
      if (done != length) CopyShort(to + done, from + done, length - done);
      to += length;
    }
    state = hash;
  }

  static void GatherHashed(const Extent* runs, size_t count, std::byte* staging,
                           Stores stores, HashState& hash) {
    stores == Stores::kStreaming
        ? GatherHashedWith<Isa::StreamLine>(runs, count, staging, hash)
        : GatherHashedWith<Isa::CopyLine>(runs, count, staging, hash);
  }

  static void HashStart(HashState& state, const std::byte* staged,
                        uint64_t length) {
    state = {XXH3_INIT_ACC, staged, length, 0};
  }

  static void HashUpTo(HashState& state, const std::byte* end) {
    HashState hash = state;
    CatchUp(hash, end);
    state = hash;
  }

  static uint64_t HashValue(HashState& hash) {
    constexpr uint64_t kLastLineSecretShift = 7;
    if (hash.length <= XXH3_MIDSIZE_MAX)
      return XXH3_64bits(hash.staged, hash.length);
    const std::byte* end = hash.staged + hash.length;
    HashUpTo(hash, end);
    XXH3_accumulate_512(hash.accumulators, end - kCacheLine,
                        LastSecret() - kLastLineSecretShift);
    return XXH3_mergeAccs(hash.accumulators,
                          XXH3_kSecret + XXH_SECRET_MERGEACCS_START,
                          hash.length * XXH_PRIME64_1);
  }
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_HOST_KERNELS_IMPL_H_
