#include <algorithm>
#include <initializer_list>

#include "cli/support/error.h"
#include "cli/workload/config/shapes.h"

namespace kvf::cli {
namespace {

// It saturates, so that an absurd config meets the limit on a model's size.
uint32_t Product(std::initializer_list<uint32_t> factors) {
  uint64_t product = 1;
  for (const uint32_t factor : factors) {
    product = std::min<uint64_t>(product * factor, UINT32_MAX);
  }
  return product;
}

Part Section(std::string_view name, uint32_t heads,
             std::initializer_list<uint32_t> head, const ElementType& element) {
  return {name,
          {.retention = Retention::kState,
           .planes = 1,
           .heads = heads,
           .head_size = Product(head),
           .element = element,
           .opaque = true}};
}

// The earlier inputs that a convolution needs beside the next token's.
uint32_t PastInputs(const Config& config) {
  return config.Count({"conv_kernel", "mamba_d_conv", "linear_conv_kernel_dim",
                       "short_conv_kernel_size", "conv_L_cache"},
                      2) -
         1;
}

uint32_t MambaStateSize(const Config& config) {
  return config.Count({"state_size", "ssm_state_size", "mamba_d_state"});
}

uint32_t MambaChannels(const Config& config) {
  if (const auto channels = config.FindCount({"mamba_d_ssm"})) return *channels;
  return Product({config.Count({"expand", "mamba_expand"}),
                  config.Count({"hidden_size", "d_model"})});
}

std::vector<Part> Mamba(const Config& config, const ElementType& inputs,
                        const ElementType& state) {
  // In a model with attention too, intermediate_size is the MLP's.
  const uint32_t channels =
      config.Has({"intermediate_size"}) && !config.Has({"mamba_expand"})
          ? config.Count({"intermediate_size"})
          : MambaChannels(config);
  return {Section("convolution", channels, {PastInputs(config)}, inputs),
          Section("state", channels, {MambaStateSize(config)}, state)};
}

std::vector<Part> Mamba2(const Config& config, const ElementType& inputs,
                         const ElementType& state) {
  const uint32_t heads =
      config.Count({"mamba_num_heads", "mamba_n_heads", "num_heads"});
  const uint32_t head_size =
      config.Has({"mamba_head_dim"})
          ? config.Count({"mamba_head_dim"})
          : std::max(MambaChannels(config) / heads, uint32_t{1});
  const uint32_t groups = config.Count({"n_groups", "mamba_n_groups"});
  const uint32_t past = PastInputs(config);
  const uint32_t size = MambaStateSize(config);
  return {Section("convolution", heads, {head_size, past}, inputs),
          Section("key convolution", groups, {2, size, past}, inputs),
          Section("state", heads, {head_size, size}, state)};
}

std::vector<Part> GatedDeltaNet(const Config& config, const ElementType& inputs,
                                const ElementType& state) {
  const uint32_t heads = config.Count({"linear_num_value_heads"});
  const uint32_t key = config.Count({"linear_key_head_dim"});
  const uint32_t value = config.Count({"linear_value_head_dim"});
  const uint32_t past = PastInputs(config);
  return {Section("convolution", heads, {value, past}, inputs),
          Section("key convolution", config.Count({"linear_num_key_heads"}),
                  {2, key, past}, inputs),
          Section("state", heads, {key, value}, state)};
}

std::vector<Part> KimiDelta(const Config& config, const ElementType& inputs,
                            const ElementType& state) {
  const Config nested = config.Object({"linear_attn_config"});
  const bool is_nested = nested.Has({"num_heads"});
  const uint32_t heads = is_nested ? nested.Count({"num_heads"})
                                   : config.Count({"linear_num_heads"});
  const uint32_t size = is_nested ? nested.Count({"head_dim"})
                                  : config.Count({"linear_head_dim"});
  const uint32_t past = PastInputs(nested.Over(config));
  return {Section("convolution", heads, {3, size, past}, inputs),
          Section("state", heads, {size, size}, state)};
}

}  // namespace

std::vector<Part> StateShapes(const Config& config, Recurrence recurrence,
                              const ElementType& model_type) {
  const std::string_view named =
      config.Text({"mamba_ssm_dtype", "mamba_ssm_cache_dtype"})
          .value_or("auto");
  const ElementType state =
      named == "auto" ? model_type : ElementType::Named(named);
  switch (recurrence) {
    case Recurrence::kMamba:
      return Mamba(config, model_type, state);
    case Recurrence::kMamba2:
      return Mamba2(config, model_type, state);
    case Recurrence::kGatedDeltaNet:
      return GatedDeltaNet(config, model_type, state);
    case Recurrence::kKimiDelta:
      return KimiDelta(config, model_type, state);
    case Recurrence::kShortConvolution:
      return {Section("convolution", config.Count({"hidden_size"}),
                      {PastInputs(config)}, model_type)};
    case Recurrence::kNone:
      break;
  }
  throw UsageError("it has recurrent layers, whose state is not known");
}

}  // namespace kvf::cli
