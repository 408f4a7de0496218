// A transceiver in a child, with a cache that an oracle watches.
#ifndef KVFERRY_TESTING_HARNESS_RANK_H_
#define KVFERRY_TESTING_HARNESS_RANK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kvferry.hpp"
#include "testing/harness/buffer.h"
#include "testing/harness/cache.h"
#include "testing/harness/op.h"
#include "testing/harness/oracle.h"
#include "testing/harness/process.h"

namespace kvf::test {

using Addresses = std::vector<std::string>;

// The child's half.
struct LocalRank {
  LocalRank(Cache layout, const kvferry::Options& options, uint64_t seed);
  kvferry::Op Send(const Request& request, uint64_t receivers = 1) const;
  kvferry::Op Receive(const Request& request, const Addresses& peers,
                      bool pulls = false) const;

  Cache cache;
  Buffer buffer;
  Oracle oracle;
  kvferry::Transceiver transceiver;
};

class Rank : public Remote<LocalRank> {
 public:
  Rank(const Cache& cache, const kvferry::Options& options,
       std::shared_ptr<Process> process = std::make_shared<Process>());

  const std::string& address() const { return address_; }
  // Fills the request's slots, then sends them.
  Op Offer(const Request& request, uint64_t receivers = 1);
  Op Send(const Request& request, uint64_t receivers = 1);
  // Fills them, and offers them under the request's id for its timeout.
  Op OfferForPulls(const Request& request);
  Op Pull(const Request& request, const Addresses& peers);
  Op Receive(const Request& request, const Addresses& peers);
  Op Receive(const Request& request, const Rank& sender) {
    return Receive(request, Addresses{sender.address()});
  }
  void Cancel(const std::string& id, const std::string& reason = "");
  void Close();
  bool Drain(double wait);
  uint64_t Incarnation() const;
  kvf_stats Stats() const;

  // See Oracle.
  void Fill(const Request& request);
  std::string Difference(const Request& request);
  std::string LayerDifference(const Request& request, uint32_t layer);
  std::string Difference() const;
  uint64_t Bytes(const Request& request) const;

 private:
  std::string address_;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_RANK_H_
