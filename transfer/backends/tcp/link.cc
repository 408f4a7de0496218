#include "transfer/backends/tcp/link.h"

#include <algorithm>
#include <utility>

namespace kvf::tcp {
namespace {

// More than a socket's buffer takes to empty.
constexpr int kMostLastReads = 512;
constexpr Duration kCheckGap = std::chrono::milliseconds(100);

}  // namespace

absl::Status Link::Dial(const HostPort& to, const InstanceId& caller,
                        const InstanceId& callee) {
  call_ = {to, {caller, callee, id_}};
  return DialStream(0);
}

void Link::Adopt(uint64_t index, UniqueFd socket) {
  if (index >= kMostStreams || streams_[index]) return;
  auto stream =
      Stream::Adopt(sockets_, id_ * kMostStreams + index, std::move(socket));
  if (!stream.ok()) return index == 0 ? Fail(stream.status()) : void();
  streams_[index] = *std::move(stream);
  Flush();
}

void Link::Send(const Outgoing& frame) {
  (frame.head.tag == kControlTag ? control_ : chunks_).push_back(frame);
  Flush();
}

void Link::OnReady(uint64_t key, uint32_t events) {
  std::unique_ptr<Stream>& stream = streams_[key % kMostStreams];
  if (!stream || !failure_.ok()) return;
  if (const absl::Status status = stream->OnReady(events); !status.ok()) {
    // A further stream that never came up has carried nothing.
    if (stream == streams_[0] || stream->joined()) return Fail(status);
    stream = nullptr;
  }
  if (call_) Widen(streams_[0]->streams_asked());
  CheckFurtherStreams();
  Flush();
}

void Link::Close(const absl::Status& cause) {
  DropQueued(cause);
  for (const auto& stream : streams_) {
    if (stream) stream->Abort(cause);
  }
}

bool Link::DropQueued(const absl::Status& cause) {
  for (std::deque<Outgoing>* queue : {&control_, &chunks_}) {
    for (; !queue->empty(); queue->pop_front()) {
      if (queue->front().op != 0)
        sockets_.events.Completed(queue->front().op, cause);
    }
  }
  return std::ranges::none_of(streams_, [](const auto& stream) {
    return stream && stream->in_mid_frame();
  });
}

absl::Status Link::DialStream(uint32_t index) {
  Call& call = call_.value();
  call.introduction.stream = index;
  KVF_ASSIGN_OR_RETURN(streams_[index],
                       Stream::Dial(sockets_, id_ * kMostStreams + index,
                                    call.to, call.introduction));
  return absl::OkStatus();
}

void Link::Flush() {
  if (!failure_.ok()) return;
  uint64_t bytes_sent = 0;
  if (const absl::Status status = SendQueued(bytes_sent); !status.ok())
    return Fail(status);
  const bool blocked = std::ranges::all_of(streams_, [](const auto& stream) {
    return !stream || stream->in_mid_frame();
  });
  widener_.Note(bytes_sent, blocked, Clock::now());
  Widen(widener_.streams());
}

absl::Status Link::SendQueued(uint64_t& bytes_sent) {
  for (const auto& stream : streams_) {
    if (stream) KVF_RETURN_IF_ERROR(stream->Write(bytes_sent));
  }
  const auto begin = [&](Stream& stream, std::deque<Outgoing>& queue) {
    stream.Begin(queue.front());
    queue.pop_front();
    return stream.Write(bytes_sent);
  };
  while (!control_.empty() && streams_[0]->free())
    KVF_RETURN_IF_ERROR(begin(*streams_[0], control_));
  for (uint32_t passed = 0; !chunks_.empty() && passed++ < kMostStreams;) {
    const uint32_t index = next_stream_++ % kMostStreams;
    Stream* stream = streams_[index].get();
    if (stream == nullptr || !stream->free() ||
        (index > 0 && !stream->joined()))
      continue;
    KVF_RETURN_IF_ERROR(begin(*stream, chunks_));
    passed = 0;
  }
  return absl::OkStatus();
}

// A stream that cannot be had leaves the link as it was.
void Link::Widen(uint32_t streams) {
  if (streams <= width_) return;
  const uint32_t before = std::exchange(width_, streams);
  if (!call_) {
    control_.push_back({{FrameHead::Kind::kWiden, 0, streams}});
    return Flush();
  }
  for (uint32_t index = before; index < streams; ++index)
    DialStream(index).IgnoreError();
}

// The agent's pings watch only the first stream, and each has a path of its
// own.
void Link::CheckFurtherStreams() {
  if (width_ == 1 || Clock::now() < next_check_) return;
  next_check_ = Clock::now() + kCheckGap;
  for (const auto& stream : std::span(streams_).subspan(1)) {
    if (stream && stream->joined() && stream->unanswered())
      return Fail(Error(KVF_DEADLINE_EXCEEDED, "one of the streams is silent"));
  }
}

// The peer's last words come before the news of its end.
void Link::Fail(const absl::Status& cause) {
  failure_.Update(cause);
  for (int i = 0; streams_[0] && i < kMostLastReads; ++i) {
    if (streams_[0]->Read().value_or(Stream::Got::kNothing) ==
        Stream::Got::kNothing)
      return;
  }
}

}  // namespace kvf::tcp
