#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_SHAPES_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_SHAPES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "cli/workload/config/config.h"
#include "cli/workload/config/families.h"
#include "cli/workload/config/layer_kinds.h"
#include "cli/workload/model.h"

// What one layer stores. These throw UsageError.
namespace kvf::cli {

struct Part {
  std::string_view name;
  CacheShape shape;
};

class AttentionShapes {
 public:
  AttentionShapes(const Config& config, const Family& family, size_t layers,
                  ElementType element);

  // Its keys and values or its latent, and its indexer's keys if it has any.
  std::vector<Part> Of(uint32_t layer, LayerKind kind) const;

 private:
  uint32_t KvHeads(const Config& own, uint32_t layer, LayerKind kind) const;
  uint32_t HeadSize(const Config& own, LayerKind kind) const;

  const Config& config_;
  const Family& family_;
  ElementType element_;
  // Each is empty, or has an entry for every layer.
  std::vector<Config> blocks_;
  std::vector<uint32_t> kv_heads_;
  std::vector<bool> has_indexer_;
};

// The sections of a recurrent layer's state that are each divided over ranks.
std::vector<Part> StateShapes(const Config& config, Recurrence recurrence,
                              const ElementType& model_type);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_SHAPES_H_
