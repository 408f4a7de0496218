#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_LINK_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_LINK_H_

#include <array>
#include <deque>
#include <memory>
#include <optional>

#include "transfer/backends/tcp/stream.h"
#include "transfer/backends/tcp/widener.h"

namespace kvf::tcp {

using LinkId = uint64_t;

// The streams of one call, at either end of it. Control messages take the first
// stream, ahead of any chunk that waits, and chunks take whichever is free. The
// loss of a stream is the link's end.
class Link {
 public:
  // A stream's key in the poller says which link it belongs to.
  static LinkId OfKey(uint64_t key) { return key / kMostStreams; }

  Link(Sockets& sockets, LinkId id) : sockets_(sockets), id_(id) {}

  // One of these two gives it its first stream.
  absl::Status Dial(const HostPort& to, const InstanceId& caller,
                    const InstanceId& callee);
  void Adopt(uint64_t index, UniqueFd socket);

  void Send(const Outgoing& frame);
  void OnReady(uint64_t key, uint32_t events);
  // Once it is not OK, Close is due.
  const absl::Status& failure() const { return failure_; }
  // Fails all its sends and receives. It must then be destroyed.
  void Close(const absl::Status& cause);
  // Fails the sends that have not begun. Returns whether there were no others.
  bool DropQueued(const absl::Status& cause);

 private:
  struct Call {
    HostPort to;
    Introduction introduction;
  };

  absl::Status DialStream(uint32_t index);
  void Flush();
  absl::Status SendQueued(uint64_t& bytes_sent);
  void Widen(uint32_t streams);
  void CheckFurtherStreams();
  void Fail(const absl::Status& cause);

  Sockets& sockets_;
  const LinkId id_;
  std::optional<Call> call_;  // At the end that dials.
  std::array<std::unique_ptr<Stream>, kMostStreams> streams_;
  uint32_t width_ = 1;  // The streams that have been dialled, or asked for.
  uint32_t next_stream_ = 0;
  std::deque<Outgoing> control_;
  std::deque<Outgoing> chunks_;
  Widener widener_;
  Time next_check_;
  absl::Status failure_;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_LINK_H_
