#ifndef KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_
#define KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "orchestration/session/messages.h"
#include "transfer/agent/loop/reactor.h"
#include "transfer/base/check.h"
#include "transfer/base/hash_map.h"
#include "transfer/base/status.h"

namespace kvf {

// The ids of ended sessions, for a time and up to a number.
class Tombstones {
 public:
  // A receiving group that failed before the send began.
  struct Quitter {
    Incarnation caller = 0;
    Attempt attempt;
    absl::Status cause;
  };

  struct Stone {
    absl::Status cause;  // OK if it succeeded.
    // If not, it ended before this rank's caller came, who has yet to hear why.
    bool claimed = false;
    // For as long as a receiver would have waited for the send, if that is
    // later.
    Time kept_until;
    // If there are any, the id has ended only for them.
    std::vector<Quitter> quitters;
  };

  Tombstones(Reactor& reactor, Duration life)
      : reactor_(reactor), life_(life), timer_(reactor, [this] { Expire(); }) {}

  Stone* Find(const std::string& id) {
    const auto found = entries_.find(id);
    return found == entries_.end() ? nullptr : &found->second.stone;
  }

  void Add(const std::string& id, Stone stone) {
    if (entries_.contains(id)) Take(id);
    Row& row = rows_[stone.claimed ? 1 : 0];
    const size_t weight = std::max<size_t>(stone.quitters.size(), 1);
    const auto place = row.ids.emplace_hint(
        row.ids.end(), std::max(reactor_.now() + life_, stone.kept_until), id);
    row.weight += weight;
    entries_[id] = {std::move(stone), &row, place, weight};
    Expire();
  }

  Stone Take(const std::string& id) {
    Entry entry = TakeEntry(entries_, id);
    entry.row->weight -= entry.weight;
    entry.row->ids.erase(entry.place);
    return std::move(entry.stone);
  }

  size_t size() const { return entries_.size(); }

 private:
  struct Row {
    std::multimap<Time, std::string> ids;
    size_t weight = 0;
  };

  struct Entry {
    Stone stone;
    Row* row = nullptr;
    std::multimap<Time, std::string>::iterator place;
    size_t weight = 0;
  };

  static constexpr size_t kMostInRow = 16384;

  void Expire() {
    for (Row& row : rows_) {
      while (!row.ids.empty() && (row.weight > kMostInRow ||
                                  row.ids.begin()->first <= reactor_.now()))
        Take(row.ids.begin()->second);
      if (!row.ids.empty()) timer_.SetNoLaterThan(row.ids.begin()->first);
    }
  }

  Reactor& reactor_;
  Duration life_;
  HashMap<std::string, Entry> entries_;
  // Apart, so that ordinary traffic cannot push out an early cancel.
  std::array<Row, 2> rows_;
  Reactor::Timer timer_;
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_SESSION_TOMBSTONES_H_
