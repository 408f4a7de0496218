#ifndef KVFERRY_TRANSFER_PROTOCOL_TRANSFER_LEDGER_H_
#define KVFERRY_TRANSFER_PROTOCOL_TRANSFER_LEDGER_H_

#include <algorithm>
#include <optional>

#include "transfer/protocol/messages.h"

namespace kvf {

// Which of one sender's transfer ids may still be accepted. However messages
// are repeated or reordered, none is accepted twice, and none after a later
// message has shown it to be over. That takes no more room than one list of
// live ids.
class TransferLedger {
 public:
  explicit TransferLedger(TransferId highest = 0) : highest_(highest) {}

  // Notes a CONTROL or an ABORT. Returns whether `id` is new.
  bool Observe(TransferId id, const LiveTransfers& live) {
    if (id <= highest_) return std::erase(overtaken_, id) > 0;
    LiveTransfers overtaken;
    for (const TransferId earlier : live) {
      if (earlier > highest_ || std::ranges::binary_search(overtaken_, earlier))
        overtaken.push_back(earlier);
    }
    overtaken_ = std::move(overtaken);
    highest_ = id;
    std::erase_if(outcomes_, [&](const auto& entry) {
      return !std::ranges::binary_search(live, entry.first);
    });
    return true;
  }

  // The sender may never hear an outcome, and ask again. It is kept until a
  // later write shows that the sender is done with this one.
  void NoteOutcome(TransferId id, absl::Status outcome) {
    outcomes_.emplace_back(id, std::move(outcome));
  }
  std::optional<absl::Status> OutcomeOf(TransferId id) const {
    const auto found = std::ranges::find(outcomes_, id, &Outcome::first);
    if (found == outcomes_.end()) return std::nullopt;
    return found->second;
  }

  TransferId highest() const { return highest_; }

 private:
  using Outcome = std::pair<TransferId, absl::Status>;

  TransferId highest_;
  LiveTransfers overtaken_;  // Live, below `highest_`, and not yet seen.
  std::vector<Outcome> outcomes_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PROTOCOL_TRANSFER_LEDGER_H_
