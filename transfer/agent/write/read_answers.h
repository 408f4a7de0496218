#ifndef KVFERRY_TRANSFER_AGENT_WRITE_READ_ANSWERS_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_READ_ANSWERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <tuple>

#include "transfer/agent/write/sender.h"
#include "transfer/base/hash_map.h"

namespace kvf {

// The labels under which a read is answered: with its bytes, or with none and a
// notice that says why.
inline constexpr std::string_view kReadData = "data";
inline constexpr std::string_view kReadFailure = "failure";
// The most reads that an agent has asked of one peer at a time.
inline constexpr size_t kReadsPerPeer = 256;

// The writes by which an agent answers its peers' reads. Loop thread only.
class ReadAnswers {
 public:
  // A request that has been checked against its grant.
  struct Request {
    const Control& control;
    std::shared_ptr<const CopyList> source;
    uint64_t list_bytes;           // The heap that `source` takes.
    std::shared_ptr<Fence> ready;  // The grant's, if it has yet to fire.
  };

  // `on_idle` hears when the last answer from a grant has let go of it.
  ReadAnswers(const Identity& self, Reactor& reactor, Sender& sender,
              uint64_t most_list_bytes,
              std::function<void(const Token&)> on_idle)
      : self_(self),
        reactor_(reactor),
        sender_(sender),
        most_list_bytes_(most_list_bytes),
        on_idle_(std::move(on_idle)) {}

  absl::Status Begin(Peer& peer, Request request);
  void Stop(const Token& grant, const absl::Status& cause);
  bool Uses(const Token& grant) const;

 private:
  // The grant, the reader, and the reader's grant.
  using Key = std::tuple<Token, Incarnation, Token>;

  struct Answer {
    std::unique_ptr<Peer::Hold> reader;
    uint64_t list_bytes = 0;
    WriteId write = 0;
  };

  absl::Status CheckRoom(Incarnation reader, uint64_t list_bytes) const;
  uint64_t& AccountOf(uint64_t list_bytes) {
    return list_bytes > most_list_bytes_ ? oversized_bytes_ : list_bytes_;
  }
  WriteRequest Addressed(const Token& reply, std::string_view label,
                         std::string_view notice) const;
  void OnEnded(const Key& key, const absl::Status& status);
  void Uncount(Incarnation reader);

  const Identity& self_;
  Reactor& reactor_;
  Sender& sender_;
  const uint64_t most_list_bytes_;
  std::function<void(const Token&)> on_idle_;
  std::map<Key, Answer> answers_;
  // Answers, and the news of those that have failed.
  HashMap<Incarnation, size_t> owed_;
  uint64_t list_bytes_ = 0;
  uint64_t oversized_bytes_ = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_READ_ANSWERS_H_
