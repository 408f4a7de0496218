#include "transfer/backends/ofi/address_table.h"

#include "transfer/backends/address.h"

namespace kvf::ofi {
namespace {

constexpr size_t kMostUnusedEntries = 1024;

}  // namespace

absl::StatusOr<AddressTable::Handle> AddressTable::Insert(
    std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) {
    if (found->second->users++ == 0)
      used_.splice(used_.end(), unused_, found->second);
    return found->second;
  }
  if (!WellFormed(name)) return MalformedAddress();
  Entry entry = {std::string(name), FI_ADDR_NOTAVAIL, 1};
  const int inserted = fi_av_insert(addresses_, entry.name.c_str(), 1,
                                    &entry.address, 0, nullptr);
  if (inserted != 1)
    return Failure(KVF_PEER_LOST, "libfabric refuses the peer's address",
                   inserted < 0 ? inserted : FI_EINVAL);
  const auto handle = used_.insert(used_.end(), std::move(entry));
  return by_name_[handle->name] = handle;
}

void AddressTable::Release(Handle entry) {
  if (--entry->users > 0) return;
  unused_.splice(unused_.end(), used_, entry);
  if (unused_.size() <= kMostUnusedEntries) return;
  fi_av_remove(addresses_, &unused_.front().address, 1, 0);
  by_name_.erase(unused_.front().name);
  unused_.pop_front();
}

// fi_av_insert takes no length: it reads as much as the format implies.
bool AddressTable::WellFormed(std::string_view name) const {
  const std::string& own = fabric_.name();
  if (fabric_.info().addr_format == FI_ADDR_STR)
    return !name.empty() && name.size() <= FI_NAME_MAX;
  if (name.size() != own.size()) return false;
  if (!HasIp(fabric_.info())) return true;
  const auto ours = SocketAddress::FromBytes(own.data(), own.size());
  const auto theirs = SocketAddress::FromBytes(name.data(), name.size());
  return !ours || (theirs && ours->UnpackPeer(theirs->Pack()).ok());
}

}  // namespace kvf::ofi
