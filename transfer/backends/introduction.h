// How a backend's connection begins at an agent's port:
//
//   caller  kOpening
//   port    kPortSignature, and a random challenge
//   caller  its introduction, and the proof of Statement()
//
// The connection is then the backend's.
#ifndef KVFERRY_TRANSFER_BACKENDS_INTRODUCTION_H_
#define KVFERRY_TRANSFER_BACKENDS_INTRODUCTION_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace kvf::introduction {

// What a port says to every caller at once. It is ZeroMQ's, which shares it.
inline constexpr std::string_view kPortSignature("\xff\0\0\0\0\0\0\0\1\x7f",
                                                 10);
inline constexpr std::string_view kOpening = "\xfeKVT";
inline constexpr size_t kChallengeBytes = 16;
inline constexpr size_t kIntroductionBytes = 48;
inline constexpr size_t kProofBytes = 16;

inline std::string Statement(std::string_view challenge,
                             std::string_view introduction) {
  return absl::StrCat(challenge, introduction);
}

}  // namespace kvf::introduction

#endif  // KVFERRY_TRANSFER_BACKENDS_INTRODUCTION_H_
