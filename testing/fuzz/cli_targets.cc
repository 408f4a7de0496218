// The files that the command reads. Any exception but UsageError is a finding.

#include <algorithm>

#include "cli/support/error.h"
#include "cli/workload/model.h"
#include "cli/workload/trace.h"
#include "testing/fuzz/target.h"

namespace kvf::fuzz {
namespace {

// However long the input, the message quotes only a little of it.
bool Explained(const cli::UsageError& error) {
  const std::string_view message = error.what();
  KVF_REQUIRE(!message.empty() && message.size() < 1024);
  return false;
}

bool RunTrace(std::string_view input) try {
  const std::vector<cli::TraceRequest> requests =
      cli::ParseTrace(input).requests;
  KVF_REQUIRE(!requests.empty() && requests[0].line >= 1);
  KVF_REQUIRE(std::ranges::is_sorted(requests, {}, &cli::TraceRequest::line));
  const auto first = cli::ParseTrace(input, {.limit = 1}).requests;
  KVF_REQUIRE(first.size() == 1 && first[0].tokens == requests[0].tokens);
  return true;
} catch (const cli::UsageError& error) {
  return Explained(error);
}

bool RunPrefixes(std::string_view input) try {
  const auto requests = cli::ParseTrace(input, {.prefix_cache = true}).requests;
  KVF_REQUIRE(requests[0].prefix_tokens == 0);
  for (const cli::TraceRequest& request : requests)
    KVF_REQUIRE(request.prefix_tokens <= request.tokens);
  return true;
} catch (const cli::UsageError& error) {
  return Explained(error);
}

Seeds PrefixSeeds() {
  return {R"({"input_length": 48, "hash_ids": ["a", "b", "c"]}
{"input_length": 40, "hash_ids": ["a", "b", "d"]})",
          "num_prefill_tokens,block_hash_ids,block_size\n"
          "30,\"[1, 2]\",16\n30,\"[1, 3]\",16\n"};
}

Seeds TraceSeeds() {
  return {R"({"timestamp": 0, "input_length": 900, "hash_ids": [0, 1]}
{"timestamp": 5, "input_length": 600, "hash_ids": [0, 2]})",
          R"([{"input_length": 7}, {"input_length": 8}])",
          "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16,374,44\n",
          "Timestamp,Request tokens\n4,120\n9,0\n",
          "\xef\xbb\xbftimestamp;contexttokens\r\n\r\n1;\"12\"\r\n"};
}

bool RunModelConfig(std::string_view input) try {
  const cli::Model model = cli::ParseModelConfig(input);
  KVF_REQUIRE(!model.groups.empty());
  for (const auto& [name, shape, layers] : model.groups) {
    KVF_REQUIRE(!layers.empty() && layers.back() < model.layers);
    KVF_REQUIRE(std::ranges::is_sorted(layers) && shape.slot_bytes() > 0);
    KVF_REQUIRE(
        std::ranges::count(model.groups, name, &cli::CacheGroup::name) == 1);
  }
  const uint64_t longest = model.BytesFor({0, UINT32_MAX});
  KVF_REQUIRE(longest >= model.BytesFor({0, 1}) && longest < uint64_t{1} << 63);
  return true;
} catch (const cli::UsageError& error) {
  return Explained(error);
}

Seeds ModelConfigSeeds() {
  return {R"({"num_hidden_layers": 24, "num_attention_heads": 14,
              "num_key_value_heads": 2, "hidden_size": 896,
              "torch_dtype": "bfloat16"})",
          R"({"text_config": {"num_hidden_layers": 61, "kv_lora_rank": 512,
              "qk_rope_head_dim": 64}, "dtype": "float32"})",
          R"({"n_layer": 2, "multi_query": true, "head_dim": 64})",
          R"({"model_type": "gemma3n_text", "num_hidden_layers": 20,
              "num_key_value_heads": 2, "num_kv_shared_layers": 5})",
          R"({"model_type": "llama4_text", "num_hidden_layers": 2,
              "num_key_value_heads": 8, "no_rope_layers": [1, 0]})",
          R"({"model_type": "deepseek_v32", "num_hidden_layers": 3,
              "index_topk_freq": 2})",
          R"({"model_type": "nemotron_h", "hybrid_override_pattern": "M*-",
              "num_key_value_heads": 8, "mamba_num_heads": 4, "n_groups": 2,
              "mamba_head_dim": 8, "ssm_state_size": 16, "conv_kernel": 4})"};
}

}  // namespace

std::vector<Target> CliTargets() {
  return {{"trace", RunTrace, TraceSeeds},
          {"prefixes", RunPrefixes, PrefixSeeds},
          {"model_config", RunModelConfig, ModelConfigSeeds}};
}

}  // namespace kvf::fuzz
