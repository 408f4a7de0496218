#include "cli/replay/normal_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "cli/support/text.h"

namespace kvf::cli {
namespace {

using Visit = std::function<void(std::span<char> run)>;

// For each value of an element's first two bytes, the element to put there.
using Table = std::vector<uint32_t>;

Table MakeTable(int exponent_bits, int mantissa_bits) {
  std::seed_seq seed = {exponent_bits, mantissa_bits};
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  Table table(1 << 16);
  for (uint32_t& bits : table) {
    const double value = normal(random);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    // The leading one carries into the exponent, and a subnormal has none.
    bits = ((exponent + bias - 1) << mantissa_bits) +
           static_cast<uint32_t>(
               std::ldexp(std::abs(value), mantissa_bits - exponent));
    if (value < 0) bits |= 1U << (exponent_bits + mantissa_bits);
  }
  return table;
}

const Table* TableFor(const kvf_group& group) {
  static const auto& tables =
      *new std::map<std::string_view, Table>{{"float32", MakeTable(8, 23)},
                                             {"bfloat16", MakeTable(8, 7)},
                                             {"float16", MakeTable(5, 10)},
                                             {"float8_e4m3fn", MakeTable(4, 3)},
                                             {"float8_e5m2", MakeTable(5, 2)}};
  const auto found = tables.find(group.element_type);
  return found == tables.end() ? nullptr : &found->second;
}

// Calls use(T()), where T is the unsigned type of an element's size.
template <typename Use>
void WithElement(const kvf_group& group, const Use& use) {
  if (group.element_size == 4) return use(uint32_t{});
  if (group.element_size == 2) return use(uint16_t{});
  use(uint8_t{});
}

void VisitAxis(const kvf_tensor& tensor, size_t axis, size_t block_axis,
               size_t first_of_run, std::span<char> run, const Visit& visit) {
  if (axis == first_of_run) return visit(run);
  const int64_t extent = axis == block_axis ? 1 : tensor.extents[axis];
  for (int64_t i = 0; i < extent; ++i)
    VisitAxis(tensor, axis + 1, block_axis, first_of_run,
              {run.data() + i * tensor.strides[axis], run.size()}, visit);
}

// The tensors must give their strides.
void ForEachRun(const kvf_group& group, std::span<const int64_t> blocks,
                const Visit& visit) {
  for (const kvf_tensor& tensor :
       std::span(group.tensors, group.tensor_count)) {
    const std::vector<std::string_view> axes = Split(tensor.axes, ' ');
    const size_t block_axis = std::ranges::find(axes, "block") - axes.begin();
    size_t first_of_run = tensor.axis_count;
    int64_t length = group.element_size;
    while (first_of_run > block_axis + 1 &&
           tensor.strides[first_of_run - 1] == length)
      length *= tensor.extents[--first_of_run];
    for (const int64_t block : blocks) {
      char* data =
          static_cast<char*>(tensor.data) + block * tensor.strides[block_axis];
      VisitAxis(tensor, 0, block_axis, first_of_run,
                {data, static_cast<size_t>(length)}, visit);
    }
  }
}

template <typename Element>
Element Load(const char* at) {
  Element element;
  std::memcpy(&element, at, sizeof element);
  return element;
}

template <typename Element>
Element Normal(const Table& table, Element noise) {
  return static_cast<Element>(table[noise & 0xffff]);
}

}  // namespace

void MakeNormal(const kvf_group& group, std::span<const int64_t> blocks) {
  const Table* table = TableFor(group);
  if (table == nullptr) return;
  WithElement(group, [&]<typename Element>(Element) {
    ForEachRun(group, blocks, [&](std::span<char> run) {
      for (size_t at = 0; at < run.size(); at += sizeof(Element)) {
        const Element value = Normal(*table, Load<Element>(&run[at]));
        std::memcpy(&run[at], &value, sizeof value);
      }
    });
  });
}

std::string CopyOfBlocks(const kvf_group& group,
                         std::span<const int64_t> blocks) {
  std::string copy;
  ForEachRun(group, blocks,
             [&](std::span<char> run) { copy.append(run.data(), run.size()); });
  return copy;
}

bool IsNormalFormOf(const std::string& copy, const kvf_group& group,
                    std::span<const int64_t> blocks) {
  const Table* table = TableFor(group);
  if (table == nullptr) return copy == CopyOfBlocks(group, blocks);
  bool matches = true;
  const char* next = copy.data();
  WithElement(group, [&]<typename Element>(Element) {
    ForEachRun(group, blocks, [&](std::span<char> run) {
      for (size_t at = 0; at < run.size(); at += sizeof(Element)) {
        const auto noise = Load<Element>(&run[at]);
        const auto found = Load<Element>(next + at);
        if (found != Normal(*table, noise) && found != noise) matches = false;
      }
      next += run.size();
    });
  });
  return matches;
}

}  // namespace kvf::cli
