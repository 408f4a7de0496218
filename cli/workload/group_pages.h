#ifndef KVFERRY_CLI_WORKLOAD_GROUP_PAGES_H_
#define KVFERRY_CLI_WORKLOAD_GROUP_PAGES_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cli/workload/layout.h"
#include "cli/workload/memory.h"
#include "cli/workload/model.h"
#include "cli/workload/pattern.h"
#include "cli/workload/sharding.h"
#include "kvferry.h"

namespace kvf::cli {

// A request's blocks in one group.
struct BlockList {
  std::span<const int64_t> ids;
  uint64_t first = 0;  // How many of its leading blocks `ids` leaves out.
};

// Rewrites a run of a pattern in place, element by element.
using Recode = std::function<void(std::span<std::byte>)>;

// One rank's part of one group. A pattern's bytes depend on the layer, K or V,
// the slot and the head as the model numbers them, so ranks of any shape agree
// on them.
class GroupPages {
 public:
  // `group` has only this rank's layers.
  GroupPages(CacheGroup group, const Sharding& sharding, uint32_t rank,
             uint64_t blocks, kvf_memory where);
  GroupPages(const GroupPages&) = delete;
  GroupPages& operator=(const GroupPages&) = delete;

  const kvf_group& description() const { return description_; }

  void Fill(BlockList blocks, Range slots, Pattern pattern,
            const Recode& recode = {});
  Verdict Check(BlockList blocks, Range slots, Pattern pattern,
                const Recode& recode = {});

  // The request's slots that `blocks` have room for.
  Range Slots(BlockList blocks) const {
    return {blocks.first * layout_.token.extent,
            (blocks.first + blocks.ids.size()) * layout_.token.extent};
  }

 private:
  template <typename Visit>
  void ForEachPage(BlockList blocks, Range tokens, Pattern pattern,
                   const Visit& visit) const;
  template <typename Visit>
  void ForEachRun(std::byte* page, Range tokens, Pattern plane,
                  const Visit& visit) const;

  CacheGroup group_;
  Range heads_;
  Layout layout_;
  std::unique_ptr<Memory> memory_;
  std::vector<kvf_tensor> tensors_;
  kvf_group description_ = KVF_INIT(kvf_group);
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_GROUP_PAGES_H_
