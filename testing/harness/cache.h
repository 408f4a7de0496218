// Describes a deployment's caches in a few words, and lays out each rank's.
#ifndef KVFERRY_TESTING_HARNESS_CACHE_H_
#define KVFERRY_TESTING_HARNESS_CACHE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace kvf::test {

struct GroupShape {
  // What the model fixes.
  std::string name = "kv";
  std::string element_type = "int64";
  uint32_t element_size = 8;
  uint32_t heads = 2;
  uint32_t dim = 32;
  uint32_t first_layer = 0;
  uint32_t layer_step = 1;

  // What an engine chooses. `axes` are in memory order. One left out has no
  // extent, and one named twice has an inner extent of `tile`.
  std::string axes = "layer kv block token head dim";
  uint32_t block_size = 16;
  uint32_t blocks = 64;
  uint32_t tile = 16;
  bool split_kv = false;       // K and V are separate tensors.
  bool permuted_view = false;  // Tensors name their axes in another order.
  std::vector<uint32_t> gaps;  // Unused elements after each step of each axis.
  bool cp_replicated = false;

  bool Has(const std::string& axis) const;
};

struct Shape {
  std::vector<GroupShape> groups = {{}};
  std::vector<uint32_t> stages = {2};  // Each pipeline stage's layer count.
  uint32_t tp = 1;
  std::string fingerprint;
  uint32_t cp = 1;
  uint64_t cp_interleave = 1;

  uint32_t layers() const;
};

struct Tensor {
  uint64_t offset = 0;  // In the rank's buffer.
  uint32_t layer = 0;
  uint32_t first_kv = 0;  // 1 for a V of its own.
  std::vector<std::string> axes;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

struct Group {
  std::string name;
  std::string element_type;
  uint32_t element_size = 0;
  uint32_t total_heads = 0;
  uint32_t first_head = 0;
  bool uneven_heads = false;
  std::vector<Tensor> tensors;
  bool cp_replicated = false;
};

// One rank's part. It leaves out the groups that have no layer in its stage.
struct Cache {
  std::vector<Group> groups;
  uint64_t bytes = 0;
  uint32_t tp_rank = 0, tp_size = 1, pp_rank = 0, pp_size = 1;
  uint32_t total_layers = 0;
  std::string fingerprint;
  uint32_t cp_rank = 0, cp_size = 1;
  uint64_t cp_interleave = 1;
};

Cache LayOut(const Shape& shape, uint32_t tp_rank = 0, uint32_t pp_rank = 0,
             uint32_t cp_rank = 0);

// The default shape on one rank.
inline constexpr uint64_t kBlockTokens = 16;
inline constexpr uint64_t kTokenBytes = 2048;
inline Cache PlainCache(uint32_t blocks = 64) {
  return LayOut({.groups = {{.blocks = blocks}}});
}

struct Blocks {
  std::vector<int64_t> ids;
  uint64_t first_token = 0;
  uint64_t first_block = 0;
};

// One rank's part in a request. The contents follow from the id.
struct Request {
  std::string id;
  uint64_t tokens = 0;
  std::vector<Blocks> blocks;  // One for each of the rank's groups.
  double timeout = 0;
  std::string aux;
  bool sliced = false;
  int32_t priority = 0;
  uint64_t bytes_per_second = 0;
  std::vector<uint64_t> incarnations;  // Of a receive's peers, if known.

  // Another request in the same slots.
  Request Renamed(const std::string& new_id) const;
};

// Fills `count` blocks of a plain cache from `first` on, in an order of its
// own.
Request PlainRequest(const std::string& id, int64_t first, int64_t count);

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_CACHE_H_
