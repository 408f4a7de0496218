#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_FRAME_READER_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_FRAME_READER_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "transfer/backends/tcp/receives.h"
#include "transfer/backends/tcp/wire.h"

namespace kvf::tcp {

// Turns one stream's bytes, cut anywhere, into completed receives. The bytes
// are a peer's. It keeps at most one control message.
class FrameReader {
 public:
  explicit FrameReader(Receives& receives) : receives_(receives) {}

  // After a failure, nothing more can be understood.
  absl::Status Feed(std::span<const std::byte> bytes);
  // Where the rest of a chunk belongs, so that it can be read with no copy.
  // Empty between chunks.
  std::span<std::byte> room() const;
  // In place of Feed, for bytes that have been put at the start of room().
  void NoteFilled(size_t length);
  // The stream has ended, perhaps in mid-chunk.
  void Abort(const absl::Status& cause);

  // The peer's that this side has read, and this side's that the peer says it
  // has.
  uint64_t loans_read() const { return loans_read_; }
  uint64_t loans_taken() const { return loans_taken_; }
  bool welcomed() const { return welcomed_; }
  uint32_t streams_asked() const { return streams_asked_; }

 private:
  absl::Status BeginFrame();
  void TakeBody(std::span<const std::byte> bytes);

  Receives& receives_;
  FrameHead head_{};
  size_t head_bytes_ = 0;
  size_t body_left_ = 0;
  // With neither, the body is discarded.
  std::optional<Receives::Posted> receive_;
  bool is_control_ = false;
  std::vector<std::byte> control_;
  uint64_t loans_read_ = 0;
  uint64_t loans_taken_ = 0;
  bool welcomed_ = false;
  uint32_t streams_asked_ = 0;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_FRAME_READER_H_
