#ifndef KVFERRY_TRANSFER_AGENT_WRITE_INCOMING_HEADER_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_INCOMING_HEADER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "transfer/agent/loop/planner.h"
#include "transfer/plan/granted_ranges.h"
#include "transfer/protocol/authenticator.h"
#include "transfer/protocol/messages.h"

namespace kvf {

// A write's header as its receiver has it: the destination, as descriptors or a
// label, and then the notice. It rides in CONTROL, or else comes as chunks. A
// copy shares the bytes.
class IncomingHeader {
 public:
  // Takes the bytes out of `control`.
  explicit IncomingHeader(Control& control);

  // The most heap that it and its decoded list take, beyond what CONTROL held.
  uint64_t heap_bytes() const;
  // Before the first chunk.
  absl::Status Allocate();
  void Absorb(uint64_t position, std::string_view bytes);
  // In place of a chunk. Check() then fails.
  void NoteDamage() { damaged_ = true; }

  // These are for once it is whole.
  bool labelled() const { return labelled_; }
  std::string_view destination() const {
    return whole().substr(0, destination_bytes_);
  }
  std::string_view notice() const { return whole().substr(destination_bytes_); }
  // Checks the digest, and any descriptors against the grant. For a label, the
  // list is null.
  ListJob Check(std::shared_ptr<const GrantedRanges> granted,
                const Authenticator& authenticator) const;

 private:
  std::string_view whole() const { return {bytes_.get(), size_}; }
  uint64_t StepsToCheck() const;
  PlannedList CheckDescriptors(const GrantedRanges& granted) const;

  std::shared_ptr<char[]> bytes_;
  uint64_t size_;
  bool streamed_;
  bool labelled_;
  bool damaged_ = false;
  uint64_t destination_bytes_;
  uint64_t weight_;
  bool names_source_;  // Of a read.
  uint64_t payload_bytes_;
  std::string digest_;
};

absl::Status CheckSameSize(uint64_t source_bytes, uint64_t destination_bytes);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_INCOMING_HEADER_H_
