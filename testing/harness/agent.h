// An agent in a child, with one patterned buffer and a standing grant over it.
// The test keeps a model of the buffer, so every other byte is a guard byte.
#ifndef KVFERRY_TESTING_HARNESS_AGENT_H_
#define KVFERRY_TESTING_HARNESS_AGENT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kvferry.hpp"
#include "testing/harness/buffer.h"
#include "testing/harness/op.h"
#include "testing/harness/pattern.h"
#include "testing/harness/process.h"

namespace kvf::test {

// A kvf_list that owns its arrays. Region 0 stands for the whole buffer.
struct List {
  std::vector<kvf_span> spans;
  std::vector<kvf_strided> strided;
  // For each of `strided`, or one array for them all to share.
  std::vector<std::vector<uint64_t>> offsets;

  // Points into this list, with region 0 replaced.
  kvf_list Resolve(uint64_t whole_region);
};

inline List Span(uint64_t offset, uint64_t length) {
  return {.spans = {{0, offset, length}}};
}

// For a read, the source is the peer's and the destination its own.
struct Write {
  List source;
  List destination;
  std::optional<kvf_token> token;  // The standing grant's, if not given.
  std::string label;               // If given, `destination` is not sent.
  std::string notice;
  double timeout = 0;
  int32_t priority = KVF_PRIORITY_NORMAL;
  uint64_t bytes_per_second = 0;
};

// What a writer must know of its receiver.
struct Target {
  std::string info;
  uint64_t region = 0;
  kvf_token token{};
};

struct Grant {
  kvf_grant handle;
  kvf_token token;
};

// The child's half.
struct LocalAgent {
  LocalAgent(uint64_t size, const kvferry::Options& options);
  kvferry::Op Start(const Target& target, Write write);
  kvferry::Op Read(const Target& target, Write read);
  const kvferry::Peer& PeerOf(const Target& target);

  Buffer buffer;
  kvferry::Agent agent;
  kvferry::Region region;
  kvferry::Grant grant;
  std::map<std::string, kvferry::Peer> peers;  // By their info.
};

class Agent : public Remote<LocalAgent> {
 public:
  Agent(uint64_t size, const kvferry::Options& options,
        std::shared_ptr<Process> process = std::make_shared<Process>());

  const Target& target() const { return target_; }
  Op Start(const Target& target, const Write& write);
  Op Start(const Agent& receiver, const Write& write) {
    return Start(receiver.target(), write);
  }
  Op Read(const Agent& owner, const Write& read);

  // Another region, over part of the buffer.
  uint64_t Register(uint64_t offset, uint64_t length);
  Grant OpenGrant(const List& spans, uint32_t access = KVF_ACCESS_WRITE);
  void Bind(const Grant& grant, const std::string& label, const List& list);
  Op Expect(const Grant& grant, double timeout = 0);
  void CloseGrant(const Grant& grant);
  kvf_stats Stats() const;

  // Gives the whole buffer new contents.
  void Refill();
  // Notes in the model that a write of the sender's present contents lands.
  void Model(const Agent& sender, const Write& write);
  // Empty if the buffer agrees with the model.
  std::string Difference() const;

 private:
  // The bytes that a list names, in order, as parts of the buffer.
  std::vector<kvf_span> Expand(List list) const;

  Target target_;
  std::map<uint64_t, uint64_t> region_offsets_ = {{0, 0}};
  uint64_t seed_ = 0;
  std::vector<Piece> landed_;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_AGENT_H_
