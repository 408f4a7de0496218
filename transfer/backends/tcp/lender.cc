#include "transfer/backends/tcp/lender.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "transfer/base/thread.h"

namespace kvf::tcp {
namespace {

constexpr int kPipeBytes = 256 << 10;

void SwallowSigpipe() {
  sigset_t sigpipe;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  const timespec now{};
  sigtimedwait(&sigpipe, nullptr, &now);
}

// A profiler's signal is never blocked, and stops a splice that would not wait.
ssize_t Splice(int from, int to, size_t length, unsigned flags = 0) {
  return TEMP_FAILURE_RETRY(
      splice(from, nullptr, to, nullptr, length, SPLICE_F_NONBLOCK | flags));
}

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
  // splice has no MSG_NOSIGNAL, and the thread may be a caller's.
  const SignalsBlocked blocked;
  size_t sent = 0;
  while (sent < bytes.size()) {
    const ssize_t piece = SendPiece(socket, bytes.subspan(sent));
    if (piece > 0) {
      sent += piece;
      continue;
    }
    const int error = errno;
    if (error == EAGAIN && sent > 0) break;
    if (error == EPIPE) SwallowSigpipe();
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
  const ssize_t sent =
      Splice(pipe_[0].get(), socket, lent, more ? SPLICE_F_MORE : 0);
  const int error = errno;
  if (sent < lent) Discard(lent - std::max<ssize_t>(sent, 0));
  errno = error;
  return sent;
}

// What was left in the pipe would go to the next socket.
void Lender::Discard(size_t length) {
  if (Splice(pipe_[0].get(), null_.get(), length) !=
      static_cast<ssize_t>(length))
    pipe_ = {};
}

}  // namespace kvf::tcp
