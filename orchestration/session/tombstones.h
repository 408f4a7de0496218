#ifndef KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_
#define KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "transfer/agent/loop/reactor.h"
#include "transfer/base/hash_map.h"
#include "transfer/base/status.h"

namespace kvf {

// The ids of ended sessions, for a time and up to a number.
class Tombstones {
 public:
  struct Stone {
    absl::Status cause;  // OK if it succeeded.
    // If not, it ended before this rank's caller came, who has yet to hear why.
    bool claimed = false;
  };

  Tombstones(Reactor& reactor, Duration life)
      : reactor_(reactor), life_(life), timer_(reactor, [this] { Expire(); }) {}

  Stone* Find(const std::string& id) {
    const auto found = stones_.find(id);
    return found == stones_.end() ? nullptr : &found->second;
  }

  void Add(const std::string& id, Stone stone, Time at_least_until = Time()) {
    Row& row = rows_[stone.claimed ? 1 : 0];
    if (stones_.insert_or_assign(id, std::move(stone)).second) {
      row.emplace_hint(row.end(),
                       std::max(reactor_.now() + life_, at_least_until), id);
    }
    Expire();
  }

  size_t size() const { return stones_.size(); }

 private:
  using Row = std::multimap<Time, std::string>;

  static constexpr size_t kMostInRow = 16384;

  void Expire() {
    for (Row& row : rows_) {
      while (!row.empty() && (row.size() > kMostInRow ||
                              row.begin()->first <= reactor_.now())) {
        stones_.erase(row.extract(row.begin()).mapped());
      }
      if (!row.empty()) timer_.SetNoLaterThan(row.begin()->first);
    }
  }

  Reactor& reactor_;
  Duration life_;
  HashMap<std::string, Stone> stones_;
  // Apart, so that ordinary traffic cannot push out an early cancel.
  std::array<Row, 2> rows_;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_
