// What kvferry calls its release and its error codes.

#ifndef KVFERRY_TRANSFER_BASE_NAMES_H_
#define KVFERRY_TRANSFER_BASE_NAMES_H_

#include <array>
#include <cstddef>

#include "kvferry.h"

namespace kvf {

inline constexpr const char* kVersion = "0.1.0";

inline const char* CodeName(kvf_code code) {
  static constexpr std::array kNames = {"OK",
                                        "CANCELLED",
                                        "INTERNAL",
                                        "INVALID_ARGUMENT",
                                        "DEADLINE_EXCEEDED",
                                        "INVALID_HANDLE",
                                        "ID_REUSED",
                                        "NOT_GRANTED",
                                        "RESOURCE_EXHAUSTED",
                                        "MISMATCH",
                                        "INCOMPLETE",
                                        "OUT_OF_RANGE",
                                        "UNSUPPORTED",
                                        "DEVICE_ERROR",
                                        "PEER_LOST",
                                        "CORRUPTED",
                                        "UNAUTHENTICATED",
                                        "WRONG_VERSION",
                                        "DRAINING"};
  return static_cast<size_t>(code) < kNames.size() ? kNames[code] : "UNKNOWN";
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_NAMES_H_
