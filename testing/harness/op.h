#ifndef KVFERRY_TESTING_HARNESS_OP_H_
#define KVFERRY_TESTING_HARNESS_OP_H_

#include <cstdint>
#include <string>
#include <vector>

#include "kvferry.hpp"
#include "testing/harness/process.h"

namespace kvf::test {

// Seconds that a test waits for something that should take a moment.
inline constexpr double kPatience = 30;

// Throws if the op outlasts kPatience.
kvferry::Result Outcome(const kvferry::Op& op);

// Hands an op of this child over to the test, as the argument of an Op.
kvferry::Op* Export(kvferry::Op op);

// Releases every op that was exported.
void ReleaseOps(Process& process);

struct Slice {
  uint32_t layer_begin = 0;
  uint32_t layer_end = UINT32_MAX;
  uint64_t token_begin = 0;
  uint64_t token_end = UINT64_MAX;
  bool last = false;
  std::string aux;
};

// Refers to a kvferry::Op in a child, which keeps it until it is released.
class Op {
 public:
  Op(Process& process, kvferry::Op* op) : process_(&process), op_(op) {}

  kvferry::Result Wait() const;
  bool DoneWithin(double wait) const;
  void Cancel(const std::string& reason = "") const;
  void Extend(double timeout) const;
  void Release() const;
  void Withdraw() const;
  std::vector<kvferry::Delivery> Deliveries() const;
  void SendSlice(const Slice& slice) const;
  bool WaitLayer(uint32_t layer, double wait) const;
  kvf_op handle() const;

 private:
  Process* process_;
  kvferry::Op* op_;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_OP_H_
