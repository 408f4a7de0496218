// What crosses a stream of the tcp backend. Integers are little-endian.
#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_WIRE_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_WIRE_H_

#include <array>
#include <cstdint>

#include "transfer/backends/introduction.h"

namespace kvf::tcp {

// One instance of the backend, for its life.
using InstanceId = std::array<uint8_t, 16>;

inline constexpr uint32_t kMostStreams = 8;

// Who opens a stream, to whom, and for which link.
struct Introduction {
  InstanceId caller;
  InstanceId callee;
  uint64_t link;    // Counts up, over all the links of that caller.
  uint64_t stream;  // 0 for the link's first.
};
static_assert(sizeof(Introduction) == introduction::kIntroductionBytes);

struct FrameHead {
  enum class Kind : uint32_t {  // NOLINT(performance-enum-size)
    kMessage = 0x4d54564b,      // "KVTM", and then `length` bytes.
    kLoan =
        0x4c54564b,  // "KVTL": the same, from pages that the sender has lent.
    kTaken =
        0x5254564b,  // "KVTR": `tag` loans have been read from this stream.
    kWelcome = 0x5754564b,  // "KVTW": the callee has taken the stream.
    kWiden = 0x5354564b,    // "KVTS": the callee asks for `tag` streams.
  };

  Kind kind;
  uint32_t length;
  uint64_t tag;
};
static_assert(sizeof(FrameHead) == 16);

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_WIRE_H_
