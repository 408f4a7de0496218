#ifndef KVFERRY_TRANSFER_AGENT_WRITE_RIDER_MEMORY_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_RIDER_MEMORY_H_

#include <memory>
#include <utility>

#include "transfer/protocol/messages.h"
#include "transfer/staging/staging_memory.h"

namespace kvf {

// Lets the host's copy engine work on a payload where it lies in its CONTROL,
// which spares the copy to or from a buffer of the pool. No transport sees it.
class RiderMemory final : public StagingMemory {
 public:
  explicit RiderMemory(SharedBytes bytes) : bytes_(std::move(bytes)) {}
  explicit RiderMemory(size_t size) {
    const auto room = std::make_shared_for_overwrite<char[]>(size);
    bytes_ = {room, {room.get(), size}};
  }

  const SharedBytes& bytes() const { return bytes_; }

  std::byte* data() const override {
    return reinterpret_cast<std::byte*>(const_cast<char*>(bytes_.data().get()));
  }
  size_t size() const override { return bytes_.size(); }
  UniqueFd TakeFd() override { return {}; }
  void Condemn() override {}

 private:
  SharedBytes bytes_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_RIDER_MEMORY_H_
