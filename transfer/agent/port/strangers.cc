#include "transfer/agent/port/strangers.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace kvf {

std::unique_ptr<Strangers::Pass> Strangers::Admit(int socket,
                                                  const std::string& host,
                                                  Time now) {
  if (all_.size() >= most_) {
    const auto crowding = [](const auto& entry) {
      return std::pair(entry.second.size(), ~*entry.second.begin());
    };
    Drop(*std::ranges::max_element(by_host_, {}, crowding)->second.begin());
  }
  auto pass = std::make_unique<Pass>(*this, ++last_id_);
  all_[last_id_] = {socket, host, now + kPatience};
  by_host_[host].insert(last_id_);
  return pass;
}

void Strangers::DropOverdue(Time now) {
  while (now >= next_due()) Drop(all_.begin()->first);
}

void Strangers::Drop(uint64_t id) {
  const auto found = all_.find(id);
  if (found == all_.end()) return;
  shutdown(found->second.socket, SHUT_RDWR);
  ++dropped_;
  Remove(id);
}

void Strangers::Remove(uint64_t id) noexcept {
  const auto removed = all_.extract(id);
  if (!removed) return;
  const auto host = by_host_.find(removed.mapped().host);
  if (host == by_host_.end()) return;
  host->second.erase(id);
  if (host->second.empty()) by_host_.erase(host);
}

}  // namespace kvf
