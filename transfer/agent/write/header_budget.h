#ifndef KVFERRY_TRANSFER_AGENT_WRITE_HEADER_BUDGET_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_HEADER_BUDGET_H_

#include <cstdint>

namespace kvf {

// Caps the memory of long descriptor lists that are being received or used.
class HeaderBudget {
 public:
  // One write's part of it.
  class Claim {
   public:
    Claim(HeaderBudget& budget, uint64_t bytes)
        : budget_(budget), bytes_(bytes), held_(bytes == 0) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      if (held_) budget_.used_ -= bytes_;
      if (budget_.first_in_line_ == this) budget_.first_in_line_ = nullptr;
    }

    // A list larger than the whole budget may have it alone, and none overtakes
    // the first that had to wait.
    bool TryHold() {
      if (held_) return true;
      if (budget_.first_in_line_ != nullptr && budget_.first_in_line_ != this)
        return false;
      held_ = budget_.used_ == 0 || budget_.used_ + bytes_ <= kBytes;
      budget_.first_in_line_ = held_ ? nullptr : this;
      if (held_) budget_.used_ += bytes_;
      return held_;
    }

   private:
    HeaderBudget& budget_;
    uint64_t bytes_;
    bool held_;
  };

 private:
  static constexpr uint64_t kBytes = uint64_t{256} << 20;

  uint64_t used_ = 0;
  const Claim* first_in_line_ = nullptr;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_HEADER_BUDGET_H_
