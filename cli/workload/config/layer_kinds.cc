#include "cli/workload/config/layer_kinds.h"

#include <algorithm>
#include <map>

#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using enum LayerKind;

// The library's own limit.
constexpr size_t kMostLayers = 65'536;

LayerKind KindNamed(std::string_view name, std::string_view list) {
  const std::map<std::string_view, LayerKind> kinds = {
      {"full_attention", kFull},
      {"attention", kFull},
      {"indexed_attention", kFull},
      {"deepseek_sparse_attention", kFull},
      {"*", kFull},
      {"sliding_attention", kSliding},
      {"chunked_attention", kChunked},
      {"linear_attention", kRecurrent},
      {"mamba", kRecurrent},
      {"conv", kRecurrent},
      {"M", kRecurrent},
      {"hybrid", kFullAndRecurrent},
      {"mlp", kNoCache},
      {"moe", kNoCache},
      {"-", kNoCache},
      {"E", kNoCache},
  };
  if (kinds.contains(name)) return kinds.at(name);
  throw UsageError(
      Cat(list, " has ", Quoted(name), ", whose cache is not known"));
}

// Empty if the config has no list of them.
std::vector<LayerKind> ListedKinds(const Config& config, const Family& family) {
  std::vector<LayerKind> kinds;
  for (const auto name : config.Texts({"layer_types", "layers_block_type"})) {
    kinds.push_back(KindNamed(name, "layer_types"));
  }
  if (kinds.empty() && family.schedule == Schedule::kPatternString) {
    const auto pattern = config.Text({"hybrid_override_pattern"});
    for (const char letter : pattern.value_or("")) {
      kinds.push_back(KindNamed({&letter, 1}, "hybrid_override_pattern"));
    }
  }
  return kinds;
}

bool HasWindow(const Config& config) {
  return config.Flag("use_sliding_window").value_or(true) &&
         config.FindCount({"sliding_window"}, 0).value_or(0) > 0;
}

std::vector<uint32_t> AttentionIndices(const Config& config) {
  const Config::Names names = {"attn_layer_indices", "full_attn_idxs"};
  const Config kimi = config.Object({"linear_attn_config"});
  std::vector<uint32_t> indices = kimi.Numbers({"full_attn_layers"});
  for (uint32_t& index : indices) --index;  // These count from 1.
  if (!indices.empty()) return indices;
  if (!config.Has(names)) {
    throw UsageError(
        "it has no layer_types, nor a list of the layers with attention");
  }
  return config.Numbers(names);
}

std::vector<LayerKind> ScheduledKinds(const Config& config,
                                      const Family& family, uint32_t layers) {
  std::vector<LayerKind> kinds(layers, kFull);
  const auto all_but_every_nth = [&](LayerKind kind, uint32_t n) {
    for (uint32_t i = 0; i < layers; ++i) {
      if ((i + 1) % n != 0) kinds[i] = kind;
    }
  };
  switch (family.schedule) {
    case Schedule::kUniform:
      if (HasWindow(config)) kinds.assign(layers, kSliding);
      break;
    case Schedule::kListed:
      if (!HasWindow(config)) break;
      [[fallthrough]];
    case Schedule::kListedAlways:
    case Schedule::kPatternString:
      throw UsageError("it has no layer_types");
    case Schedule::kEveryNthFull:
      if (!HasWindow(config)) break;
      all_but_every_nth(kSliding, config.Count({"sliding_window_pattern"}));
      break;
    case Schedule::kLateLayersSlide:
      if (!HasWindow(config)) break;
      for (uint32_t i = config.Count({"max_window_layers"}, 0); i < layers; ++i)
        kinds[i] = kSliding;
      break;
    case Schedule::kChunkedWithRope: {
      // Despite its name, 1 marks a layer that has rotary positions.
      const std::vector<uint32_t> rope = config.Numbers({"no_rope_layers"});
      if (rope.empty()) {
        all_but_every_nth(kChunked, config.Count({"no_rope_layer_interval"}));
        break;
      }
      RequireOneForEachLayer("no_rope_layers", rope.size(), layers);
      for (uint32_t i = 0; i < layers; ++i) {
        if (rope[i] != 0) kinds[i] = kChunked;
      }
      break;
    }
    case Schedule::kAttentionInterval:
      all_but_every_nth(kRecurrent, config.Count({"full_attention_interval"}));
      break;
    case Schedule::kAttentionPeriod: {
      const uint32_t period = config.Count({"attn_layer_period"});
      const uint32_t offset = config.Count({"attn_layer_offset"}, 0);
      for (uint32_t i = 0; i < layers; ++i) {
        if (i % period != offset) kinds[i] = kRecurrent;
      }
      break;
    }
    case Schedule::kAttentionIndices:
      kinds.assign(layers, kRecurrent);
      for (const uint32_t index : AttentionIndices(config)) {
        if (index < layers) kinds[index] = kFull;
      }
      break;
    case Schedule::kTwoAttentionsALayer:
      break;
    case Schedule::kAllHybrid:
      kinds.assign(layers, kFullAndRecurrent);
      break;
    case Schedule::kAllRecurrent:
      kinds.assign(layers, kRecurrent);
      break;
  }
  return kinds;
}

}  // namespace

void RequireOneForEachLayer(std::string_view name, size_t entries,
                            size_t layers) {
  if (entries == layers) return;
  throw UsageError(Cat(name, " has ", Grouped(entries),
                       " entries, and the model has ", Grouped(layers),
                       " layers"));
}

std::vector<LayerKind> LayerKinds(const Config& config, const Family& family) {
  const Config::Names depth = {"num_hidden_layers", "n_layer", "n_layers",
                               "num_layers"};
  std::vector<LayerKind> kinds = ListedKinds(config, family);
  size_t layers = kinds.size();
  if (family.schedule == Schedule::kTwoAttentionsALayer) {
    layers = size_t{2} * config.Count({"num_layers"});
  } else if (kinds.empty() || config.Has(depth)) {
    layers = config.Count(depth);
  }
  if (layers > kMostLayers) {
    throw UsageError(Cat("it has ", Grouped(layers),
                         " layers, and the limit is ", Grouped(kMostLayers)));
  }
  if (kinds.empty()) kinds = ScheduledKinds(config, family, layers);
  RequireOneForEachLayer("layer_types", kinds.size(), layers);

  // Llama 4 turns its chunks off so.
  if (family.schedule == Schedule::kChunkedWithRope &&
      !config.Has({"attention_chunk_size"})) {
    std::ranges::replace(kinds, kChunked, kFull);
  }
  // The last layers read the keys and values of earlier ones.
  const uint32_t shared =
      config.FindCount({"num_kv_shared_layers"}, 0).value_or(0);
  if (shared >= layers) {
    throw UsageError(Cat("num_kv_shared_layers is ", Grouped(shared),
                         ", and the model has ", Grouped(layers), " layers"));
  }
  std::fill(kinds.end() - shared, kinds.end(), kNoCache);
  return kinds;
}

}  // namespace kvf::cli
