// Errors inside the library are absl::Status values whose code is a kvf_code.
#ifndef KVFERRY_TRANSFER_BASE_STATUS_H_
#define KVFERRY_TRANSFER_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "kvferry.h"

namespace kvf {

template <typename... Pieces>
absl::Status Error(kvf_code code, const Pieces&... pieces) {
  return absl::Status(static_cast<absl::StatusCode>(code),
                      absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return Error(KVF_INVALID_ARGUMENT, pieces...);
}

// Beside the code, on a failure that is retryable whatever its code.
inline constexpr int kRetryableMark = 1 << 16;

inline kvf_code CodeOf(const absl::Status& status) {
  return status.raw_code() & ~kRetryableMark;
}

inline absl::Status Retryable(const absl::Status& failure) {
  return Error(failure.raw_code() | kRetryableMark, failure.message());
}

inline bool IsMarkedRetryable(const absl::Status& status) {
  return (status.raw_code() & kRetryableMark) != 0;
}

// The same failure, as "context: message".
template <typename... Pieces>
absl::Status Annotate(const absl::Status& status, const Pieces&... context) {
  if (status.ok()) return status;
  return Error(status.raw_code(), context..., ": ", status.message());
}

}  // namespace kvf

#define KVF_RETURN_IF_ERROR(expression)                           \
  do {                                                            \
    if (absl::Status kvf_status = (expression); !kvf_status.ok()) \
      return kvf_status;                                          \
  } while (false)

#define KVF_PASTE_INNER(a, b) a##b
#define KVF_PASTE(a, b) KVF_PASTE_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KVF_ASSIGN_OR_RETURN(target, expression)   \
  auto KVF_PASTE(kvf_or, __LINE__) = (expression); \
  if (!KVF_PASTE(kvf_or, __LINE__).ok())           \
    return KVF_PASTE(kvf_or, __LINE__).status();   \
  target = *std::move(KVF_PASTE(kvf_or, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // KVFERRY_TRANSFER_BASE_STATUS_H_
