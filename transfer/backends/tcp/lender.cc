#include "transfer/backends/tcp/lender.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>

namespace kvf::tcp {
namespace {

constexpr int kPipeBytes = 256 << 10;

// splice has no MSG_NOSIGNAL, and the thread may be a caller's.
class SigpipeHeld {
 public:
  SigpipeHeld() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  SigpipeHeld(const SigpipeHeld&) = delete;
  SigpipeHeld& operator=(const SigpipeHeld&) = delete;
  ~SigpipeHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void Swallow() {
    const timespec now{};
    sigtimedwait(&sigpipe_, nullptr, &now);
  }

 private:
  sigset_t sigpipe_{};
  sigset_t before_{};
};

}  // namespace

Lender::Lender() : null_(open("/dev/null", O_WRONLY | O_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!null_.valid() || pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return;
  pipe_ = {UniqueFd(ends[0]), UniqueFd(ends[1])};
  const iovec trial = {ends.data(), 1};
  if (fcntl(ends[1], F_SETPIPE_SZ, kPipeBytes) < 0 ||
      vmsplice(ends[1], &trial, 1, SPLICE_F_NONBLOCK) != 1) {
    pipe_ = {};
    return;
  }
  Discard(1);
}

ssize_t Lender::Send(int socket, std::span<const std::byte> bytes) {
  SigpipeHeld held;
  size_t sent = 0;
  while (sent < bytes.size()) {
    const ssize_t piece = SendPiece(socket, bytes.subspan(sent));
    if (piece > 0) {
      sent += piece;
      continue;
    }
    const int error = errno;
    if (error == EAGAIN && sent > 0) break;
    if (error == EPIPE) held.Swallow();
    errno = error;
    return -1;
  }
  return static_cast<ssize_t>(sent);
}

ssize_t Lender::SendPiece(int socket, std::span<const std::byte> bytes) {
  const iovec pages = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  const ssize_t lent =
      usable() ? vmsplice(pipe_[1].get(), &pages, 1, SPLICE_F_NONBLOCK) : -1;
  // Memory that a driver has mapped cannot be lent.
  if (lent <= 0) return send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  const bool more = static_cast<size_t>(lent) < bytes.size();
  const ssize_t sent = splice(pipe_[0].get(), nullptr, socket, nullptr, lent,
                              SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0));
  const int error = errno;
  if (sent < lent) Discard(lent - std::max<ssize_t>(sent, 0));
  errno = error;
  return sent;
}

// What was left in the pipe would go to the next socket.
void Lender::Discard(size_t length) {
  if (splice(pipe_[0].get(), nullptr, null_.get(), nullptr, length,
             SPLICE_F_NONBLOCK) != static_cast<ssize_t>(length))
    pipe_ = {};
}

}  // namespace kvf::tcp
