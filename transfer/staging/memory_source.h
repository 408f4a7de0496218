#ifndef KVFERRY_TRANSFER_STAGING_MEMORY_SOURCE_H_
#define KVFERRY_TRANSFER_STAGING_MEMORY_SOURCE_H_

#include <cstddef>
#include <memory>

#include "transfer/base/status.h"
#include "transfer/staging/staging_memory.h"

namespace kvf {

// Where staging comes from. Thread-safe.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  virtual absl::StatusOr<std::shared_ptr<StagingMemory>> Allocate(
      size_t bytes, bool shareable) = 0;
  // Maps a buffer that a neighbour shared.
  virtual absl::StatusOr<std::shared_ptr<StagingMemory>> MapShared(
      const UniqueFd& memfd) = 0;
  // How many buffers the kernel would not place on the preferred NUMA node.
  virtual uint64_t bindings_denied() const { return 0; }
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_STAGING_MEMORY_SOURCE_H_
