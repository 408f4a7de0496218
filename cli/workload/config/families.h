#ifndef KVFERRY_CLI_WORKLOAD_CONFIG_FAMILIES_H_
#define KVFERRY_CLI_WORKLOAD_CONFIG_FAMILIES_H_

#include <cstdint>
#include <string_view>

namespace kvf::cli {

// How a config with no `layer_types` says which layers are of which kind.
enum class Schedule : uint8_t {
  kUniform,            // All slide if there is a window, or none does.
  kListedAlways,       // It cannot say.
  kListed,             // It cannot say, unless none slides.
  kEveryNthFull,       // By `sliding_window_pattern`; the rest slide.
  kLateLayersSlide,    // From `max_window_layers` on.
  kChunkedWithRope,    // By `no_rope_layers`.
  kAttentionInterval,  // By `full_attention_interval`; the rest are recurrent.
  kAttentionPeriod,    // By `attn_layer_period` and its offset.
  kAttentionIndices,   // By a list of the layers with attention.
  kPatternString,      // By `hybrid_override_pattern`.
  kAllHybrid,          // Each has both attention and state.
  kAllRecurrent,
  kTwoAttentionsALayer,  // `num_layers` counts pairs.
};

// What a recurrent layer's state is.
enum class Recurrence : uint8_t {
  kNone,
  kMamba,
  kMamba2,
  kGatedDeltaNet,
  kKimiDelta,
  kShortConvolution,
};

// What a config leaves unsaid, because its architecture's code knows it.
struct Family {
  std::string_view model_types;  // With spaces between.
  // A JSON object, with the values of the keys that a config may omit.
  std::string_view defaults = "{}";
  Schedule schedule = Schedule::kUniform;
  Recurrence recurrence = Recurrence::kNone;
  // Without num_key_value_heads, it has as many as it has attention heads.
  bool multi_head = false;
};

// Null if it is not known. The empty type is a shape that someone wrote out.
const Family* FindFamily(std::string_view model_type);

// "llama" for "LlamaForCausalLM". A class that is not known keeps its name.
std::string_view TypeOfClass(std::string_view name);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_CONFIG_FAMILIES_H_
