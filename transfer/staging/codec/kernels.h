// The host's loops for compression and conversion, for each instruction set.
#ifndef KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_H_
#define KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "transfer/plan/element.h"
#include "transfer/staging/codec/format.h"

namespace kvf::codec {

// Memory that is read next. Fetching it while a piece is coded hides its delay.
struct Upcoming {
  const std::byte* bytes = nullptr;
  size_t length = 0;
};

struct Kernels {
  const char* name;
  // The mode that suits a piece best.
  Mode (*choose_mode)(const uint8_t* plain, uint32_t length);
  // Codes a piece into `coded`, which has room for kPieceBytes. If that would
  // not shorten it, the entry is raw, and `coded` holds nothing.
  Entry (*compress)(const uint8_t* plain, uint32_t length, Mode mode,
                    uint8_t* coded, Upcoming upcoming);
  // `entry` is sound and not raw. Whatever `coded` holds, even if it changes
  // meanwhile, this stays in bounds. Returns whether it was well formed.
  bool (*expand)(const Entry& entry, const uint8_t* coded, uint32_t length,
                 uint8_t* plain);
  void (*convert)(const uint8_t* from, Encoding from_encoding, uint8_t* to,
                  Encoding to_encoding, size_t elements);
};

// Those that this processor can run, the fastest first.
std::span<const Kernels* const> SupportedKernels();

inline const Kernels& BestKernels() {
  static const Kernels& best = *SupportedKernels().front();
  return best;
}

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace kvf::codec

#endif  // KVFERRY_TRANSFER_STAGING_CODEC_KERNELS_H_
