#include "cli/workload/config/families.h"

#include <algorithm>

#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using enum Schedule;
using enum Recurrence;

// `./dev test models` compares these with the engines.
constexpr Family kFamilies[] = {
    {.model_types = "", .multi_head = true},

    // Attention alone, the same in every layer.
    {.model_types = "apertus arcee biogpt bloom codegen cohere ctrl flex_olmo "
                    "gpt2 gpt_neox gpt_neox_japanese gptj granite granitemoe "
                    "granitemoeshared hunyuan_v1_dense hunyuan_v1_moe mpt olmo "
                    "olmo2 olmoe opt persimmon phi phi3",
     .multi_head = true},
    // Those with their code in their own repositories.
    {.model_types = "aquila baichuan chatglm deci deepseek internlm internlm2 "
                    "jais minicpm orion qwen xverse",
     .multi_head = true},
    {.model_types = "llama",
     .defaults = R"({"num_hidden_layers": 32, "num_attention_heads": 32,
                     "hidden_size": 4096})",
     .multi_head = true},
    {.model_types = "falcon gpt_bigcode RefinedWeb RefinedWebModel",
     .defaults = R"({"multi_query": true})",
     .multi_head = true},
    {"bitnet dbrx ernie4_5_moe exaone glm4_moe glm4v_moe_text glm4v_text "
     "mixtral nemotron nemotron-nas phi4_multimodal phimoe "
     "qwen3_vl_moe_text stablelm starcoder2"},
    {"ernie4_5 glm glm4 helium jetmoe minimax_m2 ministral3 qwen3_vl_text "
     "internlm3 iquestcoder seed_oss solar_open",
     R"({"head_dim": 128})"},
    {"param2moe sarvam_moe", R"({"head_dim": 64})"},
    {"gemma", R"({"head_dim": 256})"},
    {"ministral mistral",
     R"({"num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096,
         "num_key_value_heads": 8, "sliding_window": 4096})"},
    {"qwen3_moe", R"({"use_sliding_window": false})"},

    // Latent attention.
    {"deepseek_v2 deepseek_v3 glm4_moe_lite kimi_k2 mistral4 youtu",
     R"({"kv_lora_rank": 512, "qk_rope_head_dim": 64})"},
    {"longcat_flash", R"({"kv_lora_rank": 512, "qk_rope_head_dim": 64})",
     kTwoAttentionsALayer},
    {"minicpm3", R"({"kv_lora_rank": 256, "qk_rope_head_dim": 32})"},
    {"deepseek_v32 glm_moe_dsa",
     R"({"kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_head_dim": 128})"},

    // Windows in some layers.
    {"qwen2 qwen2_5_vl qwen2_5_vl_text qwen2_vl qwen2_vl_text",
     R"({"use_sliding_window": false})", kLateLayersSlide},
    {"qwen3", R"({"use_sliding_window": false, "head_dim": 128})",
     kLateLayersSlide},
    {"qwen2_moe smollm3", R"({"use_sliding_window": false})", kListed},
    {"gemma2 vaultgemma",
     R"({"sliding_window_pattern": 2, "sliding_window": 4096, "head_dim": 256})",
     kEveryNthFull},
    {"gemma3_text",
     R"({"sliding_window_pattern": 6, "sliding_window": 4096, "head_dim": 256,
         "num_hidden_layers": 26, "num_key_value_heads": 4})",
     kEveryNthFull},
    {"gemma3n_text",
     R"({"sliding_window_pattern": 5, "sliding_window": 512, "head_dim": 256,
         "num_kv_shared_layers": 15})",
     kEveryNthFull},
    {"gemma4_text gemma4_unified_text",
     R"({"sliding_window": 512, "head_dim": 256, "global_head_dim": 512})",
     kListedAlways},
    {"gpt_oss",
     R"({"sliding_window_pattern": 2, "sliding_window": 128, "head_dim": 64})",
     kEveryNthFull},
    {"cohere2 exaone4 exaone_moe olmo3",
     R"({"sliding_window_pattern": 4, "sliding_window": 4096})", kEveryNthFull},
    {"afmoe cohere2_moe cwm laguna", R"({"head_dim": 128})", kListedAlways},
    {"llama4_text",
     R"({"no_rope_layer_interval": 4, "attention_chunk_size": 8192,
         "head_dim": 128})",
     kChunkedWithRope},

    // Recurrent layers.
    {"qwen3_5_moe_text qwen3_5_text qwen3_next",
     R"({"full_attention_interval": 4, "head_dim": 256})", kAttentionInterval,
     kGatedDeltaNet},
    {"olmo_hybrid", "{}", kListedAlways, kGatedDeltaNet},
    {"kimi_linear",
     R"({"kv_lora_rank": 512, "qk_rope_head_dim": 64,
         "mamba_ssm_dtype": "float32"})",
     kAttentionIndices, kKimiDelta},
    {"nemotron_h", R"({"mamba_ssm_dtype": "float32", "head_dim": 128})",
     kPatternString, kMamba2},
    {"jamba", "{}", kAttentionPeriod, kMamba},
    {"bamba", "{}", kAttentionIndices, kMamba2},
    {"granitemoehybrid", "{}", kAllRecurrent, kMamba2},
    {"falcon_h1", "{}", kAllHybrid, kMamba2},
    {"falcon_mamba mamba", "{}", kAllRecurrent, kMamba},
    {"mamba2", "{}", kAllRecurrent, kMamba2},
    {"lfm2 lfm2_moe", "{}", kAttentionIndices, kShortConvolution},
};

}  // namespace

const Family* FindFamily(std::string_view model_type) {
  for (const Family& family : kFamilies) {
    if (std::ranges::count(Split(family.model_types, ' '), model_type) > 0) {
      return &family;
    }
  }
  return nullptr;
}

std::string_view TypeOfClass(std::string_view name) {
  const std::string folded = FoldName(name);
  for (const Family& family : kFamilies) {
    for (const std::string_view type : Split(family.model_types, ' ')) {
      if (!type.empty() && (folded == FoldName(type) + "forcausallm" ||
                            folded == FoldName(type) + "lmheadmodel"))
        return type;
    }
  }
  return name;
}

}  // namespace kvf::cli
