#include "cli/workload/model.h"

#include <array>
#include <string>
#include <vector>

#include "cli/support/text.h"
#include "cli/workload/reader_testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvf::cli {
namespace {

using ::testing::HasSubstr;

TEST(Model, PresetsHaveTheirPublishedShapes) {
  EXPECT_EQ(LoadModel("qwen2.5-0.5b").BytesPerToken(), 12'288U);
  EXPECT_EQ(LoadModel("Llama-3.1-8B").BytesPerToken(), 131'072U);
  EXPECT_EQ(LoadModel("llama-3.3-70b").BytesPerToken(), 327'680U);
  EXPECT_EQ(LoadModel("deepseek-v3").BytesPerToken(), 70'272U);
  EXPECT_THAT(Refusal([] { LoadModel("gpt-9"); }), HasSubstr("deepseek-v3"));
}

TEST(Model, ReadsEachFamilyOfConfig) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"num_hidden_layers": 3, "num_attention_heads": 14, "head_dim": null,
           "num_key_value_heads": 2, "hidden_size": 896})",
       "3 layers, 2 KV heads of 64 bfloat16"},
      {R"({"num_hidden_layers": 3, "num_attention_heads": 16, "head_dim": 128,
           "hidden_size": 1024, "dtype": "float16"})",
       "3 layers, 16 KV heads of 128 float16"},
      {R"({"torch_dtype": "float32", "vision_config": {"num_hidden_layers": 9},
           "text_config": {"n_layer": 6, "n_head": 12, "n_embd": 768}})",
       "6 layers, 12 KV heads of 64 float32"},
      {R"({"num_hidden_layers": 3, "num_key_value_heads": 128, "head_dim": 64,
           "kv_lora_rank": 512, "qk_rope_head_dim": 64})",
       "3 layers, an MLA latent of 576 bfloat16"},
      {R"({"n_layer": 3, "n_head": 8, "n_embd": 512, "multi_query": true,
           "time_step_limit": [0.0, Infinity], "head_dim": "64",})",
       "3 layers, 1 KV head of 64 bfloat16"},
  };
  for (const auto& [config, description] : cases) {
    EXPECT_EQ(ParseModelConfig(config).Describe(), description);
    EXPECT_EQ(ParseModelConfig(Utf16(config, false)).Describe(), description);
  }
}

TEST(Model, NamesWhatIsWrongWithAConfig) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{\n\n\"a\": }", "line 3"},
      {"[]", "object"},
      {R"({"n_head": 2, "n_embd": 8})", "num_hidden_layers"},
      {R"({"n_layer": 1, "n_head": 0, "n_embd": 8})", "num_attention_heads"},
      {R"({"n_layer": 1, "n_head": 3, "n_embd": 8})", "does not divide"},
      {R"({"n_layer": 1, "kv_lora_rank": 8})", "qk_rope_head_dim"},
      {R"({"n_layer": 1, "n_head": 2, "n_embd": 8, "dtype": "q4"})", "'q4'"},
      {R"({"n_layer": 9, "n_head": 99999, "head_dim": 99999})",
       "the limit is 1 GiB"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT(Refusal([&] { ParseModelConfig(refused.first); }),
                HasSubstr(refused.second));
  }
}

// One full layer of this keeps 2 x 2 x 8 x 2 = 64 bytes a token.
Model Parse(std::string_view type, std::string_view keys,
            std::string_view dtype = "") {
  return ParseModelConfig(
      Cat(R"({"model_type": ")", type, R"(", "dtype": "bfloat16",
          "num_hidden_layers": 6, "num_attention_heads": 4, "hidden_size": 32,
          "num_key_value_heads": 2, "head_dim": 8, )",
          keys, "}"),
      dtype);
}

TEST(Model, MovesOnlyWhatEachLayerKeeps) {
  struct Case {
    const char* type;
    const char* keys;
    uint64_t bytes;  // For 100 tokens.
  };
  constexpr uint64_t kFull = 6400;
  constexpr uint64_t kTen = 640;
  // 4 heads of 16, one group, 5 states, and 3 past inputs.
  constexpr uint64_t kConvolution = uint64_t{64 + 2 * 5} * 3 * 2;
  constexpr uint64_t kStates = uint64_t{64} * 5;
  const std::vector<Case> cases = {
      {"mistral", R"("sliding_window": 10)", 6 * kTen},
      {"mistral", R"("sliding_window": null)", 6 * kFull},
      {"qwen2", R"("sliding_window": 10, "max_window_layers": 2)", 6 * kFull},
      {"qwen2", R"("sliding_window": 10, "max_window_layers": 2,
                   "use_sliding_window": true)",
       2 * kFull + 4 * kTen},
      {"gemma2", R"("sliding_window": 10)", 3 * kFull + 3 * kTen},
      {"gemma3_text", R"("sliding_window": 10)", kFull + 5 * kTen},
      {"gemma3n_text", R"("sliding_window": 10, "num_kv_shared_layers": 2)",
       4 * kTen},
      {"llama4_text", R"("attention_chunk_size": 45, "no_rope_layers": [])",
       kFull + 5 * kTen},
      {"dbrx", R"("attn_config": {"kv_n_heads": 1})", 3 * kFull},
      {"nemotron-nas", R"("num_hidden_layers": 3, "block_configs": [
          {"attention": {"n_heads_in_group": 2}}, {"attention": {"no_op": true}},
          {"attention": {"n_heads_in_group": 4}}])",
       kFull + kFull / 2},
      {"longcat_flash", R"("num_layers": 2)", uint64_t{400} * 576 * 2},
      {"falcon_mamba",
       R"("expand": 16, "intermediate_size": 64, "conv_kernel": 4,
          "state_size": 5)",
       uint64_t{6} * 64 * (3 + 5) * 2},
      {"deepseek_v32", "", uint64_t{600} * (576 * 2 + 132)},
      {"nemotron_h", R"("hybrid_override_pattern": "M-M*E-", "conv_kernel": 4,
          "mamba_num_heads": 4, "mamba_head_dim": 16, "n_groups": 1,
          "ssm_state_size": 5)",
       kFull + 2 * (kConvolution + kStates * 4)},
      {"falcon_h1", R"("mamba_d_conv": 4, "mamba_n_heads": 4, "mamba_expand": 2,
          "mamba_n_groups": 1, "mamba_d_state": 5)",
       6 * (kFull + kConvolution + kStates * 2)},
      {"jamba", R"("attn_layer_period": 3, "attn_layer_offset": 0,
          "mamba_d_conv": 4, "mamba_expand": 2, "mamba_d_state": 5)",
       2 * kFull + uint64_t{4} * 64 * (3 + 5) * 2},
      {"qwen3_5_text", R"("linear_conv_kernel_dim": 4, "linear_key_head_dim": 5,
          "linear_num_key_heads": 1, "linear_num_value_heads": 4,
          "linear_value_head_dim": 16, "mamba_ssm_dtype": "float32")",
       kFull + 5 * (kConvolution + kStates * 4)},
      {"lfm2", R"("full_attn_idxs": [2], "conv_L_cache": 3)",
       kFull + uint64_t{5} * 32 * 2 * 2},
      {"llama", R"("quantization_config": {"kv_cache_scheme": {"num_bits": 8,
          "type": "float"}})",
       3 * kFull},
  };
  for (const auto& [type, keys, bytes] : cases) {
    EXPECT_EQ(Parse(type, keys).BytesFor({0, 100}), bytes) << type << keys;
  }
}

TEST(Model, APrefixSavesTokensButNotState) {
  const Model sliding = Parse("gemma2", R"("sliding_window": 10)");
  EXPECT_EQ(sliding.BytesFor({50, 100}), 3U * 64 * (50 + 10));
  EXPECT_EQ(sliding.BytesFor({96, 100}), 6U * 64 * 4);
  const Model hybrid =
      Parse("lfm2", R"("full_attn_idxs": [2], "conv_L_cache": 3)", "fp8");
  EXPECT_EQ(hybrid.BytesFor({99, 100}), 32U + 5 * 32 * 2 * 2);
  EXPECT_EQ(hybrid.BytesFor({100, 100}), 0U);
}

TEST(Model, ANestedConfigInheritsItsFamilyAndType) {
  EXPECT_EQ(ParseModelConfig(R"({"model_type": "gemma3", "dtype": "float16",
      "text_config": {"num_hidden_layers": 7, "sliding_window": 1024}})")
                .Describe(),
            "6 layers, 4 KV heads of 256 float16, for the last 1,024 tokens; "
            "1 layer, 4 KV heads of 256 float16");
}

TEST(Model, RefusesWhatItCannotSizeByName) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"novel", R"("mamba_d_state": 16)", "mamba_d_state"},
      {"novel", R"("sliding_window": 16)", "layer_types"},
      {"novel", R"("num_key_value_heads": null)", "num_key_value_heads"},
      {"novel", R"("layer_types": ["folded_attention"])", "folded_attention"},
      {"mllama_text_model", R"("cross_attention_layers": [3])",
       "cross_attention"},
      {"t5", R"("is_encoder_decoder": true)", "encoder"},
      {"gemma2", R"("layer_types": ["full_attention"])", "1 entries"},
      {"jamba", "", "attn_layer_period"},
      {"novel", R"("mixer_types": ["lightning-attn"])", "mixer_types"},
      {"hunyuan_v1_moe", R"("use_cla": true)", "use_cla"},
      {"deepseek_v2", R"("use_mla": false)", "use_mla"},
      {"llama", R"("v_head_dim": 4)", "v_head_dim"},
      {"llama", R"("sliding_window": 9, "sliding_window_pattern": 4)",
       "sliding_window_pattern"},
      {"mistral", R"("interleaved_sliding_window": [null, 9])",
       "interleaved_sliding_window"},
      {"llama", R"("quantization_config": {"kv_cache_quant_algo": "NVFP4"})",
       "--dtype"},
  };
  for (const auto& refused : cases) {
    const std::string message = Refusal([&] { Parse(refused[0], refused[1]); });
    EXPECT_THAT(message, HasSubstr(Cat("'", refused[0], "'")));
    EXPECT_THAT(message, HasSubstr(refused[2]));
  }
}

TEST(Model, NeverTakesTheKvHeadsForGrantedInSilence) {
  const auto parse = [](std::string_view keys, std::string_view dtype = "fp8") {
    return ParseModelConfig(
        Cat(R"({"n_layer": 1, "n_head": 8, "n_embd": 64, )", keys, "}"), dtype);
  };
  EXPECT_THAT(parse("").notes,
              testing::ElementsAre(HasSubstr("num_key_value_heads")));
  for (const char* key :
       {"num_key_value_head", "Num_Key_Value_Heads", "num_query_groups"})
    EXPECT_THAT(Refusal([&] { parse(Cat("\"", key, "\": 2")); }),
                HasSubstr(key));
  const Model named =
      parse(R"("architectures": ["GPT2LMHeadModel"], "torch_dtype": "auto")");
  EXPECT_EQ(named.BytesPerToken(), 128U);
  EXPECT_THAT(named.notes, testing::IsEmpty());
}

TEST(Model, SaysWhenItReadsAnUnknownArchitectureAsOrdinary) {
  const Model model = Parse("novel", "");
  EXPECT_EQ(model.BytesPerToken(), 6U * 64);
  EXPECT_THAT(model.notes, testing::ElementsAre(HasSubstr("'novel'")));
  EXPECT_THAT(Parse("llama", "").notes, testing::IsEmpty());
}

}  // namespace
}  // namespace kvf::cli
