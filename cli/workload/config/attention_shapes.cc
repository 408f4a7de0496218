#include <algorithm>
#include <utility>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/config/shapes.h"

namespace kvf::cli {
namespace {

uint32_t AttentionHeads(const Config& config) {
  return config.Count({"num_attention_heads", "n_head", "n_heads"});
}

uint32_t Quotient(std::string_view name, uint32_t value,
                  std::string_view divisor_name, uint32_t divisor) {
  if (value % divisor == 0) return value / divisor;
  throw UsageError(Cat(name, " ", value, " does not divide by ", divisor_name,
                       " ", divisor));
}

// Some layers use the tokens that an earlier layer's indexer chose.
std::vector<bool> LayersWithIndexer(const Config& config, size_t layers) {
  std::vector<bool> own;
  for (const std::string_view type : config.Texts({"indexer_types"})) {
    own.push_back(type != "shared");
  }
  if (own.empty()) {
    const auto pattern = config.Text({"index_topk_pattern"});
    for (const char letter : pattern.value_or("")) {
      own.push_back(letter != 'S');
    }
  }
  if (own.empty()) {
    const size_t period = config.FindCount({"index_topk_freq"}).value_or(1);
    const size_t offset =
        config.FindCount({"index_skip_topk_offset"}, 0).value_or(2);
    for (size_t i = 0; i < layers; ++i) {
      own.push_back(i + 1 < offset || (i + 1 - offset) % period == 0);
    }
  }
  RequireOneForEachLayer("indexer_types", own.size(), layers);
  return own;
}

// Its keys are FP8, with a float32 scale for each 128 of them.
CacheShape IndexerShape(const Config& config) {
  const uint32_t size = config.Count({"index_head_dim"});
  return {.planes = 1,
          .head_size = size + static_cast<uint32_t>(DivideUp(size, 128)) * 4,
          .element = ElementType::Named("uint8"),
          .opaque = true};
}

// transformers pads a layer's number with zeros, to the width of the last.
Config Overrides(const Config& config, uint32_t layer) {
  const std::string number = Cat(layer);
  return config.Object({"per_layer_config"})
      .Object({number, Cat("0", number), Cat("00", number)});
}

}  // namespace

AttentionShapes::AttentionShapes(const Config& config, const Family& family,
                                 size_t layers, ElementType element)
    : config_(config),
      family_(family),
      element_(std::move(element)),
      blocks_(config.Objects({"block_configs"})),
      kv_heads_(config.Numbers({"num_key_value_heads_per_layer"})) {
  if (!blocks_.empty()) {
    RequireOneForEachLayer("block_configs", blocks_.size(), layers);
  }
  if (!kv_heads_.empty()) {
    RequireOneForEachLayer("num_key_value_heads_per_layer", kv_heads_.size(),
                           layers);
  }
  if (config.Has({"index_head_dim"})) {
    has_indexer_ = LayersWithIndexer(config, layers);
  }
}

// 0 if the layer has no attention after all.
uint32_t AttentionShapes::KvHeads(const Config& own, uint32_t layer,
                                  LayerKind kind) const {
  if (!kv_heads_.empty()) return kv_heads_[layer];
  if (!blocks_.empty()) {
    const Config block = blocks_[layer].Object({"attention"});
    if (block.Flag("no_op") == true ||
        block.Flag("replace_with_linear") == true) {
      return 0;
    }
    if (block.Has({"window_length"})) {
      throw UsageError(
          "block_configs has a window_length, whose cache is not known");
    }
    if (const auto heads = block.FindCount({"num_key_value_heads"})) {
      return *heads;
    }
    return Quotient("num_attention_heads", AttentionHeads(own),
                    "n_heads_in_group", block.Count({"n_heads_in_group"}));
  }
  if (kind == LayerKind::kFull && own.Flag("attention_k_eq_v") == true &&
      own.Has({"num_global_key_value_heads"})) {
    return own.Count({"num_global_key_value_heads"});
  }
  const Config nested = own.Object({"attn_config"});
  if (const auto heads = nested.FindCount({"kv_n_heads"})) return *heads;
  if (nested.Text({"attn_type"}) == "multiquery_attention") return 1;
  if (const auto heads = own.FindCount({"n_head_kv"})) return *heads;
  // Falcon's later models set multi_query too, and do not mean it.
  if (own.Flag("multi_query") == true &&
      own.Flag("new_decoder_architecture") != true) {
    return 1;
  }
  if (own.Flag("multi_query_attention") == false) return AttentionHeads(own);
  const Config::Names names = {"num_key_value_heads", "num_kv_heads",
                               "n_kv_heads", "multi_query_group_num"};
  return family_.multi_head && !own.Has(names) ? AttentionHeads(own)
                                               : own.Count(names);
}

uint32_t AttentionShapes::HeadSize(const Config& own, LayerKind kind) const {
  if (kind == LayerKind::kFull && !own.Has({"per_layer_config"})) {
    if (const auto size = own.FindCount({"global_head_dim"})) return *size;
  }
  if (const auto size =
          own.FindCount({"head_dim", "attention_head_dim", "kv_channels"})) {
    return *size;
  }
  return Quotient("it has no head_dim, and hidden_size",
                  own.Count({"hidden_size", "n_embd", "n_embed", "d_model"}),
                  "num_attention_heads", AttentionHeads(own));
}

std::vector<Part> AttentionShapes::Of(uint32_t layer, LayerKind kind) const {
  const Config own = Overrides(config_, layer).Over(config_);
  Part part{"kv", {.element = element_}};
  CacheShape& shape = part.shape;
  if (const auto rank = own.FindCount({"kv_lora_rank"})) {
    shape.planes = 1;
    shape.head_size = *rank + own.Count({"qk_rope_head_dim"}, 0);
  } else {
    shape.heads = KvHeads(own, layer, kind);
    if (shape.heads == 0) return {};
    shape.head_size = HeadSize(own, kind);
  }
  if (kind == LayerKind::kSliding) {
    part.name = "sliding";
    shape.retention = Retention::kWindow;
    shape.window = own.Count({"sliding_window"});
  } else if (kind == LayerKind::kChunked) {
    part.name = "chunked";
    shape.retention = Retention::kChunk;
    shape.window = own.Count({"attention_chunk_size"});
  }
  if (has_indexer_.empty() || !has_indexer_[layer]) return {part};
  return {part, {"indexer", IndexerShape(own)}};
}

}  // namespace kvf::cli
