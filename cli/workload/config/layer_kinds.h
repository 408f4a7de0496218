#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_LAYER_KINDS_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_LAYER_KINDS_H_

#include <cstdint>
#include <vector>

#include "cli/workload/config/config.h"
#include "cli/workload/config/families.h"

namespace kvf::cli {

enum class LayerKind : uint8_t {
  kNoCache,
  kFull,
  kSliding,
  kChunked,
  kRecurrent,
  kFullAndRecurrent,
};

// One for each layer of the model. Throws UsageError.
std::vector<LayerKind> LayerKinds(const Config& config, const Family& family);

// Throws UsageError unless the list called `name` has an entry for each layer.
void RequireOneForEachLayer(std::string_view name, size_t entries,
                            size_t layers);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_LAYER_KINDS_H_
