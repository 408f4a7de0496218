#ifndef KVFERRY_TRANSFER_BACKENDS_TCP_LENDER_H_
#define KVFERRY_TRANSFER_BACKENDS_TCP_LENDER_H_

#include <sys/types.h>

#include <array>
#include <span>

#include "transfer/base/unique_fd.h"

namespace kvf::tcp {

// Sends pages of staging without copying them. The kernel reads them as late as
// when a receiver on this host does, so they must not change until the receiver
// has said that it has them.
class Lender {
 public:
  // If it fails, as where a sandbox forbids vmsplice, the lender is not usable.
  Lender();

  bool usable() const { return pipe_[0].valid(); }
  // As send() on a socket that does not block.
  ssize_t Send(int socket, std::span<const std::byte> bytes);

 private:
  ssize_t SendPiece(int socket, std::span<const std::byte> bytes);
  void Discard(size_t length);

  std::array<UniqueFd, 2> pipe_;  // Empty between calls.
  UniqueFd null_;
};

}  // namespace kvf::tcp

#endif  // KVFERRY_TRANSFER_BACKENDS_TCP_LENDER_H_
