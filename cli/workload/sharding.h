#ifndef KVFERRY_CLI_WORKLOAD_SHARDING_H_
#define KVFERRY_CLI_WORKLOAD_SHARDING_H_

#include <cstdint>
#include <span>
#include <string>

#include "cli/workload/model.h"

namespace kvf::cli {

// How one side spreads a model's cache over its ranks, and how each stores it.
// Ranks are numbered stage by stage.
struct Sharding {
  uint32_t tp = 1;
  uint32_t pp = 1;
  std::string layout = "nhd";
  uint32_t block_tokens = 16;

  uint32_t ranks() const { return tp * pp; }
  // Throws UsageError unless every stage has a layer with a cache.
  void CheckStages(const Model& model) const;
  // Those of the group's layers that are in the rank's stage.
  std::span<const uint32_t> Layers(const Model& model, const CacheGroup& group,
                                   uint32_t rank) const;
  // With more ranks than heads, neighbours hold the same one.
  Range Heads(const CacheShape& shape, uint32_t rank) const;

  // A rank's part of Model::BytesFor: what it receives as decode, or what it
  // holds of that as prefill.
  uint64_t BytesFor(const Model& model, uint32_t rank, Range tokens) const;
  // The sum over all ranks, so a head counts once for each rank that holds it.
  uint64_t BytesFor(const Model& model, Range tokens) const;
  // Likewise, of one slot of a group.
  uint64_t StoredSlotBytes(const CacheGroup& group) const;

  uint64_t BlocksFor(uint64_t tokens) const;
  uint32_t SlotsInBlock(const CacheShape& shape) const {
    return shape.retention == Retention::kState ? 1 : block_tokens;
  }
  // Which of a request's blocks a group keeps after a prompt of `tokens`.
  Range KeptBlocks(const CacheShape& shape, uint64_t tokens) const;

  // "TP 4, PP 1, nhd, 16-token blocks"
  std::string Describe() const;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_SHARDING_H_
