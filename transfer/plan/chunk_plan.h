#ifndef KVFERRY_TRANSFER_PLAN_CHUNK_PLAN_H_
#define KVFERRY_TRANSFER_PLAN_CHUNK_PLAN_H_

#include <algorithm>
#include <cstdint>

#include "transfer/plan/chunk_stage.h"

namespace kvf {

// How a write is cut into chunks: first its header (the destination and the
// notice) if that is too long for CONTROL, then its payload.
class ChunkPlan {
 public:
  struct Chunk {
    bool header;
    uint64_t position;  // In the header, or in the payload.
    // How much of those it covers.
    uint64_t logical_length;
    // The most that it takes in a buffer and on the wire.
    uint64_t wire_length;
  };

  ChunkPlan() = default;
  ChunkPlan(uint64_t header_bytes, uint64_t payload_bytes, uint64_t chunk_bytes,
            Growth growth = {})
      : header_bytes_(header_bytes),
        payload_bytes_(payload_bytes),
        header_step_(std::min(chunk_bytes, kLongestHeaderChunk)),
        payload_step_(chunk_bytes),
        growth_(growth) {}

  uint64_t header_chunks() const {
    return (header_bytes_ + header_step_ - 1) / header_step_;
  }
  uint64_t chunks() const {
    return header_chunks() +
           (payload_bytes_ + payload_step_ - 1) / payload_step_;
  }

  Chunk operator[](uint64_t index) const {
    const bool header = index < header_chunks();
    const uint64_t step = header ? header_step_ : payload_step_;
    const uint64_t position = (header ? index : index - header_chunks()) * step;
    const uint64_t length =
        std::min(step, (header ? header_bytes_ : payload_bytes_) - position);
    return {header, position, length, length + growth_.Of(length)};
  }

 private:
  // The loop copies these itself, and must not stall on one.
  static constexpr uint64_t kLongestHeaderChunk = uint64_t{1} << 20;

  uint64_t header_bytes_ = 0;
  uint64_t payload_bytes_ = 0;
  uint64_t header_step_ = 1;
  uint64_t payload_step_ = 1;
  Growth growth_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_CHUNK_PLAN_H_
