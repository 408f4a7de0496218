#include "cli/workload/config/unknown_family.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "cli/support/error.h"
#include "cli/support/text.h"

namespace kvf::cli {
namespace {

// Keys that are read, or that have no bearing on the cache.
constexpr std::string_view kUnderstood =
    "attention_chunk_size head_dim kv_channels kv_lora_rank layer_types "
    "max_window_layers mlp_layer_types multi_query_group_num n_head_kv "
    "n_kv_heads "
    "num_key_value_heads num_key_value_heads_per_layer num_kv_heads "
    "num_kv_shared_layers num_local_experts qk_head_dim "
    "qk_nope_head_dim qk_rope_head_dim sliding_window use_cache "
    "use_sliding_window decoder_sparse_step";

// Parts of the names that architectures give to a cache of their own kind.
constexpr std::string_view kHints =
    "_head_dim attention_layer attn_config attn_layer attn_type block_config "
    "block_type cca_ compress conv cross encoder_decoder full_att global "
    "hybrid "
    "index_ indexer key_value kv layer_group layer_type lightning linear local "
    "loop lru mamba mixer pattern query_group "
    "per_layer recurren retention rwkv sparse ssm state_ swa use_cla ut_steps "
    "window";

[[noreturn]] void RefuseKey(std::string_view key) {
  throw UsageError(
      Cat("what ", Quoted(key), " means for its cache is not known"));
}

}  // namespace

void RefuseUnreadKeys(const Config& config, const Family& family) {
  if (config.Flag("use_cla") == true) RefuseKey("use_cla");
  if (config.Flag("use_mla") == false && config.Has({"kv_lora_rank"}))
    RefuseKey("use_mla");
  if (const auto value_size = config.FindCount({"v_head_dim"});
      value_size && !config.Has({"kv_lora_rank"}) &&
      value_size != config.FindCount({"head_dim"}))
    RefuseKey("v_head_dim");
  if (family.schedule != Schedule::kUniform || config.Has({"layer_types"}))
    return;
  for (const std::string_view key : config.KeysInUse()) {
    if (key == "interleaved_sliding_window" || key == "sliding_window_pattern")
      RefuseKey(key);
  }
}

void RequireOrdinaryAttention(const Config& config) {
  const std::vector<std::string_view> understood = Split(kUnderstood, ' ');
  const std::vector<std::string_view> hints = Split(kHints, ' ');
  const bool latent = config.Has({"kv_lora_rank"});
  const bool listed = config.Has({"layer_types"});
  for (const std::string_view key : config.KeysInUse()) {
    if (std::ranges::count(understood, key) > 0 || key.ends_with("_bias") ||
        (latent && key == "v_head_dim") ||
        (listed && key.ends_with("sliding_window_pattern"))) {
      continue;
    }
    const std::string name = absl::AsciiStrToLower(key);
    if (std::ranges::none_of(hints, [&](std::string_view hint) {
          return name.find(hint) != std::string::npos;
        })) {
      continue;
    }
    RefuseKey(key);
  }
  if (!listed && config.Has({"attention_chunk_size"})) {
    throw UsageError("it has attention_chunk_size, and no layer_types");
  }
}

}  // namespace kvf::cli
