// The session layer's messages, free of their encoding.
#ifndef KVFERRY_ORCHESTRATION_SESSION_MESSAGES_H_
#define KVFERRY_ORCHESTRATION_SESSION_MESSAGES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "orchestration/layout/part.h"
#include "orchestration/layout/rank_layout.h"
#include "transfer/protocol/messages.h"

namespace kvf {

struct RegisterRankInfo {
  absl::Status refusal;  // Only in the answer.
  std::string agent_info;
  RankLayout layout;
};

// One receiving rank's one try at a request.
struct Attempt {
  std::string id;
  uint64_t nonce = 0;
  uint64_t place = 0;    // In its group.
  std::string instance;  // Its group's name, if that has one.
  uint64_t ranks = 0;    // In its group. A released rank leaves it out.
  std::string key;  // Of the offer that a pull is for. A pull's id is made up.
};

struct RequestData {
  Attempt attempt;
  uint64_t ranks = 0;  // In the receiving group.
  Token token{};
  uint64_t tokens = 0;
  Duration timeout{};
  // The receiver waits for this sender's last write, with parts or only for
  // aux.
  bool awaited = false;
  std::vector<Part> parts;
  // How long ago the receive began, if it began with an earlier process at this
  // address in mind. Otherwise 0.
  Duration inherited_age{};
  // The receive has been extended, so the send is to last for `timeout` too.
  bool extends = false;
};

// From a sender that has been extended, or from a rank that has yet to ask.
struct ExtendSession {
  Attempt attempt;
  Duration timeout{};
};

// KV_AGENT_RESULT if a write failed, and otherwise CANCEL_SESSION.
struct SessionFailure {
  Attempt attempt;
  absl::Status cause;
  bool of_a_write = false;
};

struct Ack {};

// "I am not who you think, or do not know you: register again."
struct Stranger {};

using SessionBody = std::variant<Unknown, RegisterRankInfo, RequestData,
                                 SessionFailure, Ack, Stranger, ExtendSession>;

struct SessionEnvelope {
  uint64_t sequence = 0;  // An answer repeats it.
  Incarnation source = 0;
  Incarnation target = 0;  // 0 means whoever is there.
  SessionBody body;
};

struct Label {
  std::vector<Box> boxes;
  // In a sender's last write to this rank: how many it has made, with this one.
  uint64_t total_writes = 0;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_MESSAGES_H_
