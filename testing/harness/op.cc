#include "testing/harness/op.h"

#include <deque>
#include <stdexcept>

namespace kvf::test {
namespace {

// It is never destroyed, so a child may exit with ops unreleased, as hosts do.
std::deque<kvferry::Op>& Exported() {
  static auto& exported = *new std::deque<kvferry::Op>;
  return exported;
}

}  // namespace

kvferry::Result Outcome(const kvferry::Op& op) {
  if (auto result = op.WaitFor(kPatience)) return *result;
  throw std::runtime_error("an op hangs");
}

kvferry::Op* Export(kvferry::Op op) {
  return &Exported().emplace_back(std::move(op));
}

void ReleaseOps(Process& process) {
  process.Run([] {
    for (kvferry::Op& op : Exported()) op.Close();
  });
}

kvferry::Result Op::Wait() const {
  return process_->Run([](kvferry::Op* op) { return Outcome(*op); }, op_);
}

bool Op::DoneWithin(double wait) const {
  return process_->Run(
      [](kvferry::Op* op, double w) { return op->WaitFor(w).has_value(); }, op_,
      wait);
}

void Op::Cancel(const std::string& reason) const {
  process_->Run([](kvferry::Op* op, const std::string& r) { op->Cancel(r); },
                op_, reason);
}

void Op::Extend(double timeout) const {
  process_->Run([](kvferry::Op* op, double t) { op->Extend(t); }, op_, timeout);
}

void Op::Release() const {
  process_->Run([](kvferry::Op* op) { op->Close(); }, op_);
}

void Op::Withdraw() const {
  process_->Run([](kvferry::Op* op) { op->Withdraw(); }, op_);
}

std::vector<kvferry::Delivery> Op::Deliveries() const {
  Wait();
  return process_->Run([](kvferry::Op* op) { return op->Deliveries(); }, op_);
}

void Op::SendSlice(const Slice& slice) const {
  process_->Run(
      [](kvferry::Op* op, const Slice& s) {
        op->SendSlice({.size = sizeof(kvf_slice),
                       .layer_begin = s.layer_begin,
                       .layer_end = s.layer_end,
                       .token_begin = s.token_begin,
                       .token_end = s.token_end,
                       .last = s.last,
                       .aux = kvferry::AsBytes(s.aux)});
      },
      op_, slice);
}

bool Op::WaitLayer(uint32_t layer, double wait) const {
  return process_->Run(
      [](kvferry::Op* op, uint32_t l, double w) { return op->WaitLayer(l, w); },
      op_, layer, wait);
}

kvf_op Op::handle() const {
  return process_->Run([](kvferry::Op* op) { return op->handle(); }, op_);
}

}  // namespace kvf::test
