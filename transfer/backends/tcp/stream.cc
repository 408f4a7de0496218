#include "transfer/backends/tcp/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace kvf::tcp {
namespace {

// Beyond this, chunks wait here rather than in the kernel. A control message
// can then overtake them, and another stream can take them.
constexpr int kMostUnsentBytes = 1 << 20;
constexpr int kMostReadsPerTurn = 4;
// A shorter message is copied sooner than it could be lent and acknowledged.
constexpr size_t kSmallestLoan = 128 << 10;

// On one device, so that a rail's packets have that device's address.
bool BindToDevice(int socket, const BackendConfig& config,
                  const RawAddress& to) {
  const absl::StatusOr<RawAddress> own = RawAddress::From({config.host});
  if (!config.rdma_port || !own.ok() || own->family() != to.family())
    return true;
  SetSocketOption(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  return bind(socket, own->get(), own->size) == 0;
}

}  // namespace

Stream::Stream(Sockets& sockets, uint64_t key, UniqueFd socket)
    : sockets_(sockets),
      key_(key),
      socket_(std::move(socket)),
      reader_(sockets.receives) {
  TuneConnection(socket_.get());
  SetSocketOption(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                  kMostUnsentBytes);
}

// A forked child may hold the socket too.
Stream::~Stream() {
  sockets_.poller.Remove(socket_.get());
  shutdown(socket_.get(), SHUT_RDWR);
}

absl::StatusOr<std::unique_ptr<Stream>> Stream::Dial(
    Sockets& sockets, uint64_t key, const HostPort& to,
    const Introduction& introduction) {
  KVF_ASSIGN_OR_RETURN(const RawAddress address, RawAddress::From(to));
  UniqueFd socket(::socket(address.family(),
                           SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket.valid()) return SystemError("cannot dial " + to.ToString());
  std::unique_ptr<Stream> stream(new Stream(sockets, key, std::move(socket)));
  stream->phase_ = Phase::kConnecting;
  stream->introduction_ = introduction;
  stream->dialled_ = to.ToString();
  const int fd = stream->socket_.get();
  if (!BindToDevice(fd, sockets.config, address) ||
      (connect(fd, address.get(), address.size) != 0 && errno != EINPROGRESS))
    return stream->Failure(errno);
  KVF_RETURN_IF_ERROR(sockets.poller.Add(fd, key, EPOLLIN | EPOLLOUT));
  stream->watching_for_room_ = true;
  return stream;
}

absl::StatusOr<std::unique_ptr<Stream>> Stream::Adopt(Sockets& sockets,
                                                      uint64_t key,
                                                      UniqueFd socket) {
  std::unique_ptr<Stream> stream(new Stream(sockets, key, std::move(socket)));
  KVF_RETURN_IF_ERROR(sockets.poller.Add(stream->socket_.get(), key));
  stream->Begin({{FrameHead::Kind::kWelcome}});
  return stream;
}

absl::Status Stream::OnReady(uint32_t events) {
  if (phase_ == Phase::kConnecting) {
    KVF_RETURN_IF_ERROR(Say(introduction::kOpening));
    phase_ = Phase::kAwaitingChallenge;
    return WatchForRoom(false);
  }
  if (phase_ == Phase::kAwaitingChallenge) return AnswerChallenge();
  if (events == EPOLLOUT) return absl::OkStatus();
  for (int i = 0; i < kMostReadsPerTurn && !sockets_.receives.backed_up();
       ++i) {
    KVF_ASSIGN_OR_RETURN(const Got got, Read());
    if (got != Got::kPerhapsNotAll) break;
  }
  return absl::OkStatus();
}

absl::StatusOr<Stream::Got> Stream::Read() {
  if (phase_ != Phase::kOpen || garbled_) return Got::kNothing;
  const std::span<std::byte> room = reader_.room();
  // After a chunk only a head is taken, since a chunk is likely to follow.
  const auto scratch =
      std::span<std::byte>(sockets_.scratch)
          .first(room.empty() ? sockets_.scratch.size() : sizeof(FrameHead));
  std::array<iovec, 2> parts = {
      {{room.data(), room.size()}, {scratch.data(), scratch.size()}}};
  msghdr message = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = recvmsg(socket_.get(), &message, 0);
  if (result < 0 && errno == EAGAIN) return Got::kNothing;
  if (result <= 0) return Failure(result == 0 ? 0 : errno);
  const auto got = static_cast<size_t>(result);
  const size_t in_room = std::min(got, room.size());
  reader_.NoteFilled(in_room);
  absl::Status fed = reader_.Feed(scratch.first(got - in_room));
  fed.Update(EndLoans());
  garbled_ = !fed.ok();
  if (garbled_) return fed;
  // A chunk that is whole had best be scattered while it is in the cache.
  return room.empty() && got == scratch.size() ? Got::kPerhapsNotAll
                                               : Got::kEnoughForNow;
}

void Stream::Begin(const Outgoing& frame) {
  frame_ = frame;
  if (frame.head.length >= kSmallestLoan && sockets_.lender.usable())
    frame_->head.kind = FrameHead::Kind::kLoan;
}

absl::Status Stream::Write(uint64_t& bytes_sent) {
  if (phase_ != Phase::kOpen) return absl::OkStatus();
  while (frame_ || loans_acknowledged_ < reader_.loans_read()) {
    if (!frame_) {
      loans_acknowledged_ = reader_.loans_read();
      Begin({{FrameHead::Kind::kTaken, 0, loans_acknowledged_}});
    }
    const ssize_t sent = SendMore();
    if (sent < 0 && errno != EAGAIN) return Failure(errno);
    if (sent < 0) break;
    bytes_sent += sent;
    frame_bytes_sent_ += sent;
    if (frame_bytes_sent_ == sizeof(FrameHead) + frame_->head.length) {
      EndFrame();
    } else if (frame_bytes_sent_ != sizeof(FrameHead)) {
      break;
    }
  }
  return WatchForRoom(in_mid_frame());
}

ssize_t Stream::SendMore() {
  Outgoing& frame = frame_.value();
  const size_t of_head = std::min(frame_bytes_sent_, sizeof(FrameHead));
  const size_t of_body = frame_bytes_sent_ - of_head;
  const bool lent = frame.head.kind == FrameHead::Kind::kLoan;
  if (lent && of_head == sizeof(FrameHead))
    return sockets_.lender.Send(
        socket_.get(), {frame.body + of_body, frame.head.length - of_body});
  std::array<iovec, 2> parts = {
      {{reinterpret_cast<char*>(&frame.head) + of_head,
        sizeof(FrameHead) - of_head},
       {const_cast<std::byte*>(frame.body) + of_body,
        frame.head.length - of_body}}};
  const msghdr message = {.msg_iov = parts.data(),
                          .msg_iovlen = lent ? 1 : parts.size()};
  return sendmsg(socket_.get(), &message, MSG_NOSIGNAL | (lent ? MSG_MORE : 0));
}

void Stream::EndFrame() {
  const Outgoing frame = std::exchange(frame_, std::nullopt).value();
  frame_bytes_sent_ = 0;
  if (frame.head.kind == FrameHead::Kind::kLoan) {
    loans_.push_back(frame.op);
  } else if (frame.op != 0) {
    sockets_.events.Completed(frame.op, absl::OkStatus());
  }
}

absl::Status Stream::EndLoans() {
  for (; loans_ended_ < reader_.loans_taken(); ++loans_ended_) {
    if (loans_.empty())
      return Error(KVF_PEER_LOST, "the peer claims a chunk that was not sent");
    sockets_.events.Completed(loans_.front(), absl::OkStatus());
    loans_.pop_front();
  }
  return absl::OkStatus();
}

bool Stream::unanswered() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return std::max(info.tcpi_retransmits, info.tcpi_probes) >= 3;
}

void Stream::Abort(const absl::Status& cause) {
  reader_.Abort(cause);
  // A frame that is cut short is never delivered, whatever becomes of its
  // pages.
  if (const auto frame = std::exchange(frame_, std::nullopt);
      frame && frame->op != 0)
    sockets_.events.Completed(frame->op, cause);
  // The peer may yet read a whole one, but the kernel holds its pages, and the
  // buffer of a send that failed is never written again.
  for (const OpId op : std::exchange(loans_, {}))
    sockets_.events.Completed(op, cause);
}

// It is short, and nothing is queued before it, so it fits.
absl::Status Stream::Say(std::string_view text) {
  return send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL) < 0
             ? Failure(errno)
             : absl::OkStatus();
}

absl::Status Stream::AnswerChallenge() {
  constexpr size_t kSignatureBytes = introduction::kPortSignature.size();
  std::array<char, kSignatureBytes + introduction::kChallengeBytes> bytes{};
  const ssize_t got =
      recv(socket_.get(), bytes.data(), bytes.size() - heard_.size(), 0);
  if (got < 0 && errno == EAGAIN) return absl::OkStatus();
  if (got <= 0) return Failure(got == 0 ? 0 : errno);
  heard_.append(bytes.data(), got);
  if (heard_.size() < bytes.size()) return absl::OkStatus();
  if (!heard_.starts_with(introduction::kPortSignature))
    return Error(KVF_PEER_LOST, "what answers at ", dialled_, " is no rank");
  const std::string who(reinterpret_cast<const char*>(&introduction_.value()),
                        sizeof(Introduction));
  std::string proof = sockets_.config.prove(
      introduction::Statement(heard_.substr(kSignatureBytes), who));
  proof.resize(introduction::kProofBytes);
  phase_ = Phase::kOpen;
  return Say(who + proof);
}

absl::Status Stream::WatchForRoom(bool wanted) {
  if (std::exchange(watching_for_room_, wanted) == wanted)
    return absl::OkStatus();
  return sockets_.poller.Change(socket_.get(), key_,
                                wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

absl::Status Stream::Failure(int error) {
  const std::string what =
      phase_ == Phase::kConnecting ? "cannot dial " + dialled_ : "tcp";
  if (IsShortage(error)) return SystemError(what, error);
  if (error == EHOSTUNREACH || error == ENETUNREACH || error == ETIMEDOUT ||
      error == EADDRNOTAVAIL || error == ENETDOWN)
    return Error(KVF_DEADLINE_EXCEEDED, what, ": ", ErrnoText(error));
  if (phase_ != Phase::kConnecting && !joined()) {
    return Error(KVF_PEER_LOST, dialled_,
                 " hung up: the peer has gone or restarted, has retired this "
                 "side's secret, or shares that address with other ranks");
  }
  if (error == 0) return Error(KVF_PEER_LOST, "the peer closed the connection");
  return Error(KVF_PEER_LOST, what, ": ", ErrnoText(error));
}

}  // namespace kvf::tcp
