#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_STREAM_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_STREAM_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "transfer/backends/poller.h"
#include "transfer/backends/tcp/frame_reader.h"
#include "transfer/backends/tcp/lender.h"
#include "transfer/base/host_port.h"

namespace kvf::tcp {

// What all the streams of a backend share.
struct Sockets {
  BackendConfig config;
  Poller poller;
  EventQueue events;
  Receives receives{events};
  Lender lender;
  // One read takes a whole control message, and whatever follows.
  std::array<std::byte, kControlBufferBytes + (8 << 10)> scratch;
};

struct Outgoing {
  FrameHead head;
  const std::byte* body = nullptr;
  OpId op = 0;  // 0 for a frame of the backend's own.
};

// One TCP connection, which carries frames both ways.
class Stream {
 public:
  enum class Got : uint8_t { kNothing, kEnoughForNow, kPerhapsNotAll };

  // `key` is its key in the poller.
  static absl::StatusOr<std::unique_ptr<Stream>> Dial(
      Sockets& sockets, uint64_t key, const HostPort& to,
      const Introduction& introduction);
  static absl::StatusOr<std::unique_ptr<Stream>> Adopt(Sockets& sockets,
                                                       uint64_t key,
                                                       UniqueFd socket);
  ~Stream();

  // After a failure of any of these, Abort is due.
  absl::Status OnReady(uint32_t events);
  absl::StatusOr<Got> Read();
  // Sends what the kernel will take of the present frame, and counts that.
  absl::Status Write(uint64_t& bytes_sent);
  void Abort(const absl::Status& cause);

  bool free() const { return phase_ == Phase::kOpen && !frame_; }
  // If it is free.
  void Begin(const Outgoing& frame);
  bool in_mid_frame() const { return frame_.has_value(); }
  // The kernel has tried three times to get something through, in vain.
  bool unanswered() const;
  // The other end has taken it.
  bool joined() const { return !introduction_ || reader_.welcomed(); }
  uint32_t streams_asked() const { return reader_.streams_asked(); }

 private:
  enum class Phase : uint8_t { kConnecting, kAwaitingChallenge, kOpen };

  Stream(Sockets& sockets, uint64_t key, UniqueFd socket);

  absl::Status Say(std::string_view text);
  absl::Status AnswerChallenge();
  ssize_t SendMore();
  void EndFrame();
  absl::Status EndLoans();
  absl::Status WatchForRoom(bool wanted);
  absl::Status Failure(int error);

  Sockets& sockets_;
  const uint64_t key_;
  UniqueFd socket_;
  Phase phase_ = Phase::kOpen;
  // These three are for a stream that was dialled.
  std::optional<Introduction> introduction_;
  std::string dialled_;
  std::string heard_;
  FrameReader reader_;
  bool garbled_ = false;
  std::optional<Outgoing> frame_;
  size_t frame_bytes_sent_ = 0;
  bool watching_for_room_ = false;
  std::deque<OpId> loans_;  // Sent whole, and not known to have been read.
  uint64_t loans_ended_ = 0;
  uint64_t loans_acknowledged_ = 0;  // Of the peer's.
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_STREAM_H_
