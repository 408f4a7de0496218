#include "cli/workload/model.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/files/text_file.h"

namespace kvf::cli {
namespace {

// Those that list their quantised tensors reach a few MiB.
constexpr uint64_t kLargestConfig = 256 * kMiB;

std::vector<Model> Presets() {
  Model deepseek = Model::Dense("deepseek-v3", 61, 1, 512 + 64);
  deepseek.groups[0].shape.planes = 1;
  return {
      Model::Dense("qwen2.5-0.5b", 24, 2, 64),
      Model::Dense("llama-3.1-8b", 32, 8, 128),
      Model::Dense("llama-3.3-70b", 80, 8, 128),
      deepseek,
  };
}

struct KnownType {
  std::string_view name;
  uint32_t size;
  std::string_view short_name;
};

constexpr std::array<KnownType, 11> kElementTypes = {{
    {"bfloat16", 2, "bf16"},
    {"float16", 2, "fp16"},
    {"float16", 2, "half"},
    {"float32", 4, "fp32"},
    {"float32", 4, "float"},
    {"float64", 8, "double"},
    {"float8_e4m3fn", 1, "fp8"},
    {"float8_e4m3fn", 1, "fp8e4m3"},
    {"float8_e5m2", 1, "fp8e5m2"},
    {"int8", 1, "i8"},
    {"uint8", 1, "u8"},
}};

}  // namespace

ElementType ElementType::Named(std::string_view name) {
  std::string folded = FoldName(name);
  if (folded.starts_with("torch")) folded.erase(0, 5);
  for (const KnownType& known : kElementTypes) {
    if (folded == FoldName(known.name) || folded == known.short_name) {
      return {std::string(known.name), known.size};
    }
  }
  throw UsageError(Cat("the dtype ", Quoted(name),
                       " is not known; try bfloat16, float16, float32 or fp8"));
}

// Decode computes the prompt's last token again, so windows end at that token.
Range CacheShape::Kept(uint64_t tokens) const {
  if (tokens == 0) return {};
  switch (retention) {
    case Retention::kWindow:
      return {tokens - std::min<uint64_t>(tokens, window), tokens};
    case Retention::kChunk:
      return {(tokens - 1) / window * window, tokens};
    case Retention::kState:
      return {0, 1};
    case Retention::kAll:
      break;
  }
  return {0, tokens};
}

Range CacheShape::Moved(Range tokens) const {
  const Range kept = Kept(tokens.end);
  if (tokens.size() == 0) return {kept.end, kept.end};
  if (retention == Retention::kState) return kept;
  return {std::max(kept.begin, tokens.begin), kept.end};
}

std::string CacheGroup::Describe() const {
  std::string text =
      Cat(layers.size(), layers.size() == 1 ? " layer, " : " layers, ");
  if (shape.opaque) {
    text += Cat(name, " of ", Grouped(uint64_t{shape.heads} * shape.head_size));
  } else if (shape.planes == 1) {
    text += Cat("an MLA latent of ", shape.head_size);
  } else {
    text += Cat(shape.heads, shape.heads == 1 ? " KV head" : " KV heads",
                " of ", shape.head_size);
  }
  text += Cat(" ", shape.element.name);
  switch (shape.retention) {
    case Retention::kWindow:
      return Cat(text, ", for the last ", Grouped(shape.window), " tokens");
    case Retention::kChunk:
      return Cat(text, ", in chunks of ", Grouped(shape.window), " tokens");
    case Retention::kState:
      return Cat(text, ", once a request");
    case Retention::kAll:
      break;
  }
  return text;
}

Model Model::Dense(std::string name, uint32_t layers, uint32_t heads,
                   uint32_t head_size) {
  CacheGroup group{"kv",
                   {.heads = heads, .head_size = head_size},
                   std::vector<uint32_t>(layers)};
  std::iota(group.layers.begin(), group.layers.end(), 0);
  return {std::move(name), layers, {std::move(group)}};
}

uint64_t Model::BytesFor(Range tokens) const {
  uint64_t bytes = 0;
  for (const CacheGroup& group : groups) {
    bytes += group.shape.Moved(tokens).size() * group.slot_bytes();
  }
  return bytes;
}

uint64_t Model::BytesPerToken() const {
  uint64_t bytes = 0;
  for (const CacheGroup& group : groups) {
    if (group.shape.retention != Retention::kState) bytes += group.slot_bytes();
  }
  return bytes;
}

std::string Model::Describe() const {
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (const CacheGroup& group : groups) parts.push_back(group.Describe());
  return Join(parts, "; ");
}

std::vector<std::string> PresetNames() {
  std::vector<std::string> names;
  for (const Model& preset : Presets()) names.push_back(preset.name);
  return names;
}

Model LoadModel(const std::string& source, std::string_view dtype) {
  // First, so that a wrong flag is not blamed on the file.
  const ElementType element =
      dtype.empty() ? ElementType() : ElementType::Named(dtype);
  struct stat status{};
  if (stat(source.c_str(), &status) != 0) {
    for (Model& preset : Presets()) {
      if (FoldName(preset.name) != FoldName(source)) continue;
      preset.groups[0].shape.element = element;
      return preset;
    }
    throw UsageError(Cat("the model ", Quoted(source),
                         " is neither a config.json nor a preset (",
                         Join(PresetNames(), ", "), ")"));
  }
  const std::string path =
      S_ISDIR(status.st_mode) ? source + "/config.json" : source;
  try {
    Model model = ParseModelConfig(ReadFile(path, kLargestConfig), dtype);
    model.name = source;
    return model;
  } catch (const UsageError& error) {
    throw UsageError(Cat(path, ": ", error.what()));
  }
}

}  // namespace kvf::cli
