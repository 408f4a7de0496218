// A failure as it crosses the wire, on either plane.
#ifndef KVFERRY_TRANSFER_PROTOCOL_CAUSE_H_
#define KVFERRY_TRANSFER_PROTOCOL_CAUSE_H_

#include <cstdint>
#include <string_view>

#include "transfer/base/status.h"
#include "transfer/base/text.h"

namespace kvf {

inline constexpr size_t kLongestCause = 512;

// Always a failure, and always printable, whatever the peer sent.
template <typename WireCause>
absl::Status DecodeCause(const WireCause& cause) {
  const bool is_failure = cause.code() > 0 && cause.code() < kRetryableMark;
  const absl::Status failure = Error(is_failure ? cause.code() : KVF_INTERNAL,
                                     Printable(cause.text(), kLongestCause));
  return cause.retryable() ? Retryable(failure) : failure;
}

template <typename WireCause>
void EncodeCause(const absl::Status& status, WireCause& cause) {
  cause.set_code(CodeOf(status));
  cause.set_text(status.message().substr(0, kLongestCause));
  cause.set_retryable(IsMarkedRetryable(status));
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_CAUSE_H_
