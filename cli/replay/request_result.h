#ifndef KVFERRY_CLI_REPLAY_REQUEST_RESULT_H_
#define KVFERRY_CLI_REPLAY_REQUEST_RESULT_H_

#include <cstdint>
#include <string>

#include "kvferry.hpp"

namespace kvf::cli {

// What became of one request of a replay.
struct RequestResult {
  std::string name;
  std::string failure;  // Empty if it succeeded.
  uint64_t bytes = 0;
  // On a clock that runs only while requests are being transferred.
  double began = 0;
  double seconds = 0;
  // Of the slowest rank of each side.
  kvferry::Result::Seconds prefill{};
  kvferry::Result::Seconds decode{};

  bool ok() const { return failure.empty(); }
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_REQUEST_RESULT_H_
