#include "transfer/backends/tcp/frame_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kvf::tcp {

absl::Status FrameReader::Feed(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const bool in_body = body_left_ > 0;
    const auto part = bytes.first(std::min(
        bytes.size(), in_body ? body_left_ : sizeof head_ - head_bytes_));
    bytes = bytes.subspan(part.size());
    if (in_body) {
      TakeBody(part);
      continue;
    }
    std::ranges::copy(part, reinterpret_cast<std::byte*>(&head_) + head_bytes_);
    head_bytes_ = (head_bytes_ + part.size()) % sizeof head_;
    if (head_bytes_ == 0) KVF_RETURN_IF_ERROR(BeginFrame());
  }
  return absl::OkStatus();
}

std::span<std::byte> FrameReader::room() const {
  if (!receive_) return {};
  return {receive_->buffer.data + (head_.length - body_left_), body_left_};
}

void FrameReader::NoteFilled(size_t length) {
  body_left_ -= length;
  if (length > 0 && body_left_ == 0 && head_.kind == FrameHead::Kind::kLoan)
    ++loans_read_;
  if (body_left_ > 0 || !receive_) return;
  const OpId op = receive_->op;
  receive_.reset();
  receives_.events().Completed(op, absl::OkStatus(), head_.length);
}

void FrameReader::Abort(const absl::Status& cause) {
  if (const auto receive = std::exchange(receive_, std::nullopt))
    receives_.events().Completed(receive->op, cause);
}

absl::Status FrameReader::BeginFrame() {
  using Kind = FrameHead::Kind;
  if (head_.kind == Kind::kWelcome && head_.length == 0) {
    welcomed_ = true;
    return absl::OkStatus();
  }
  if (head_.kind == Kind::kWiden && head_.length == 0) {
    streams_asked_ = std::min<uint64_t>(head_.tag, kMostStreams);
    return absl::OkStatus();
  }
  if (head_.kind == Kind::kTaken && head_.length == 0) {
    loans_taken_ = head_.tag;
    return absl::OkStatus();
  }
  if (head_.kind != Kind::kMessage && head_.kind != Kind::kLoan)
    return Error(KVF_PEER_LOST, "the peer sent something that is no frame");

  body_left_ = head_.length;
  is_control_ = head_.tag == kControlTag && head_.length <= kControlBufferBytes;
  if (head_.tag == kControlTag && !is_control_) receives_.RefuseControl();
  receive_ = receives_.Match(head_.tag);
  if (receive_ && head_.length > receive_->buffer.length) {
    const OpId op = receive_->op;
    receive_.reset();
    receives_.events().Truncated(op);
  }
  if (body_left_ == 0) TakeBody({});
  return absl::OkStatus();
}

void FrameReader::TakeBody(std::span<const std::byte> bytes) {
  if (receive_) std::ranges::copy(bytes, room().begin());
  NoteFilled(bytes.size());
  if (!is_control_) return;
  if (body_left_ == 0 && control_.empty())
    return receives_.DeliverControl(bytes);
  control_.reserve(head_.length);
  control_.insert(control_.end(), bytes.begin(), bytes.end());
  if (body_left_ == 0) receives_.DeliverControl(std::exchange(control_, {}));
}

}  // namespace kvf::tcp
