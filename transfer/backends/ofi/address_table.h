#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_ADDRESS_TABLE_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_ADDRESS_TABLE_H_

#include <list>
#include <string>
#include <unordered_map>

#include "transfer/backends/ofi/fabric.h"

namespace kvf::ofi {

// The address vector, with one counted entry for each peer.
//
// Removing an entry is undefined while ops use it, and makes efa forget
// sequence numbers that a live peer remembers. So an entry outlives its last
// user, until many others have done the same.
class AddressTable {
 public:
  struct Entry {
    std::string name;
    fi_addr_t address;
    size_t users = 0;
  };
  using Handle = std::list<Entry>::iterator;

  AddressTable(const Fabric& fabric, fid_av* addresses)
      : fabric_(fabric), addresses_(addresses) {}

  bool Has(std::string_view name) const { return by_name_.contains(name); }

  // `name` comes from a peer. The caller becomes a user.
  absl::StatusOr<Handle> Insert(std::string_view name);
  // Only for an entry that has a user.
  static void Share(Handle entry) { ++entry->users; }
  void Release(Handle entry);

 private:
  bool WellFormed(std::string_view name) const;

  const Fabric& fabric_;
  fid_av* addresses_;
  std::list<Entry> used_;
  std::list<Entry> unused_;  // Oldest first.
  std::unordered_map<std::string_view, Handle> by_name_;
};

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_ADDRESS_TABLE_H_
