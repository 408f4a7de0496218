#ifndef KVFERRY_TRANSFER_AGENT_FLOW_COMPRESSION_CHOOSER_H_
#define KVFERRY_TRANSFER_AGENT_FLOW_COMPRESSION_CHOOSER_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "transfer/base/time.h"

namespace kvf {

// Decides for compress=auto whether the chunks to one peer are compressed. It
// measures how fast bytes land one way, now and then tries the other, and keeps
// the faster. It is told what happened and when, and has no clock.
class CompressionChooser {
 public:
  struct Chunk {
    bool compressed = false;
    uint64_t bytes = 0;
    uint64_t wire_bytes = 0;
    Duration gather{};
  };

  // One measurement takes at least so many bytes.
  explicit CompressionChooser(uint64_t epoch_bytes)
      : epoch_bytes_(epoch_bytes) {}

  bool compresses() const { return settled_on_ != on_trial_; }

  // Only the time while some write is under way counts.
  void NoteWriteBegan(Time now);
  void NoteWriteEnded(Time now);
  // Each chunk that is sent later lands, or is lost.
  void NoteSent(uint64_t bytes);
  void NoteLost(uint64_t bytes) { in_flight_ -= bytes; }
  void NoteLanded(const Chunk& chunk, Time now);

 private:
  static constexpr size_t kRemembered = 8;

  struct Epoch {
    uint64_t bytes = 0;
    uint64_t wire_bytes = 0;
    Duration gather{};
    Duration busy{};
    uint64_t most_in_flight = 0;

    double ratio() const {
      return static_cast<double>(bytes) / static_cast<double>(wire_bytes);
    }
    double rate() const { return static_cast<double>(bytes) / ToSeconds(busy); }
  };

  void Advance(Time now);
  void Conclude(const Epoch& epoch);
  void Judge(const Epoch& trial);
  bool IsWorthATrial() const;
  const Epoch& Fastest() const;

  uint64_t epoch_bytes_;
  size_t writes_ = 0;
  uint64_t in_flight_ = 0;
  Time counted_until_;
  Epoch epoch_;
  absl::InlinedVector<Epoch, kRemembered> recent_;  // Since the last change.
  bool settled_on_ = false;
  bool on_trial_ = false;
  // In epochs: between two trials, and until the next. The first epoch pays for
  // connecting and for staging, so no trial is held against it.
  uint32_t interval_ = 0;
  uint32_t until_trial_ = 2;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_FLOW_COMPRESSION_CHOOSER_H_
