#ifndef KVFERRY_CLI_WORKLOAD_MODEL_H_
#define KVFERRY_CLI_WORKLOAD_MODEL_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kvf::cli {

// Half-open.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

struct ElementType {
  std::string name = "bfloat16";
  uint32_t size = 2;

  // Takes PyTorch's names and their short forms. Throws UsageError.
  static ElementType Named(std::string_view name);

  bool operator==(const ElementType&) const = default;
};

// What a layer keeps of a request.
enum class Retention : uint8_t {
  kAll,     // A slot for every token.
  kWindow,  // A slot for each of the last `window` tokens.
  kChunk,   // A slot for each token of the last chunk of `window`.
  kState,   // One slot, however many tokens there are.
};

// What one layer stores in one group.
struct CacheShape {
  Retention retention = Retention::kAll;
  uint32_t window = 0;
  uint32_t planes = 2;  // K and V, or else 1.
  // What tensor parallelism divides. With one, every rank holds it all.
  uint32_t heads = 1;
  uint32_t head_size = 0;  // Elements.
  ElementType element;
  // Its format is its own: --dtype and the tiled layout leave it alone.
  bool opaque = false;

  uint64_t head_bytes() const { return uint64_t{head_size} * element.size; }
  uint64_t slot_bytes() const { return head_bytes() * heads * planes; }
  // The slots that hold anything after a prompt of `tokens`.
  Range Kept(uint64_t tokens) const;
  // Those of them that move, if decode has the tokens before `tokens.begin`.
  Range Moved(Range tokens) const;

  bool operator==(const CacheShape&) const = default;
};

// Layers of one shape, which share a request's blocks.
struct CacheGroup {
  std::string name;
  CacheShape shape;
  std::vector<uint32_t> layers;  // Ascending.

  uint64_t slot_bytes() const { return shape.slot_bytes() * layers.size(); }
  // "32 layers, 8 KV heads of 128 bfloat16"
  std::string Describe() const;
};

// The shape of a model's cache. A layer may be in several groups, or in none.
struct Model {
  // With full attention in every layer.
  static Model Dense(std::string name, uint32_t layers, uint32_t heads,
                     uint32_t head_size);

  std::string name;
  uint32_t layers = 0;
  std::vector<CacheGroup> groups;
  // How it was read, where the user could not tell: one sentence each.
  std::vector<std::string> notes;

  // What moves for a prompt of `tokens.end` tokens, if decode has those before
  // `tokens.begin`. Each head counts once; Sharding has each rank's part.
  uint64_t BytesFor(Range tokens) const;
  // What a token adds while it is inside every window. State is not in it.
  uint64_t BytesPerToken() const;
  // Its groups, with "; " between them.
  std::string Describe() const;
};

std::vector<std::string> PresetNames();

// `source` is a preset, a Hugging Face config.json, or the folder of one. A
// `dtype` replaces the type of the keys and values. Throws UsageError.
Model LoadModel(const std::string& source, std::string_view dtype = "");

// Takes any bytes. Throws only UsageError, as it does for an architecture whose
// cache it cannot size.
Model ParseModelConfig(std::string_view bytes, std::string_view dtype = "");

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_WORKLOAD_MODEL_H_
