#ifndef KVFERRY_CLI_WORKLOAD_PAGED_CACHE_H_
#define KVFERRY_CLI_WORKLOAD_PAGED_CACHE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cli/workload/group_pages.h"
#include "cli/workload/model.h"
#include "cli/workload/pattern.h"
#include "cli/workload/sharding.h"
#include "kvferry.h"

namespace kvf::cli {

// One rank's cache: the pages of each of the model's groups that it has a layer
// of, and their description for the library.
class PagedCache {
 public:
  // `blocks` has the size of each group's pool.
  PagedCache(const Model& model, const Sharding& sharding, uint32_t rank,
             const std::vector<uint64_t>& blocks, kvf_memory where = {});
  // With pools of one size.
  PagedCache(const Model& model, const Sharding& sharding, uint32_t rank,
             uint64_t blocks, kvf_memory where = {});
  PagedCache(const PagedCache&) = delete;
  PagedCache& operator=(const PagedCache&) = delete;

  const kvf_cache& description() const { return description_; }
  // By its place in the model. Null if none of its layers is on this rank.
  GroupPages* group(size_t index) const { return groups_[index].get(); }

  // For a model of one group. `blocks` hold a request from its first token on.
  void Fill(std::span<const int64_t> blocks, Range tokens, Pattern pattern) {
    group(0)->Fill({blocks}, tokens, pattern);
  }
  Verdict Check(std::span<const int64_t> blocks, Range tokens,
                Pattern pattern) {
    return group(0)->Check({blocks}, tokens, pattern);
  }
  uint64_t Slots(std::span<const int64_t> blocks) const {
    return group(0)->Slots({blocks}).size();
  }

 private:
  std::vector<std::unique_ptr<GroupPages>> groups_;
  std::vector<kvf_group> described_;
  kvf_cache description_ = KVF_INIT(kvf_cache);
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_PAGED_CACHE_H_
