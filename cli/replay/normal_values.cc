#include "cli/replay/normal_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

namespace kvf::cli {
namespace {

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

template <typename Element>
Recode Through(Table table) {
  return [table = std::move(table)](std::span<std::byte> run) {
    for (size_t at = 0; at < run.size(); at += sizeof(Element)) {
      Element element;
      std::memcpy(&element, &run[at], sizeof element);
      element = static_cast<Element>(table[element & 0xffff]);
      std::memcpy(&run[at], &element, sizeof element);
    }
  };
}

}  // namespace

Recode NormalValues(const ElementType& type) {
  if (type.name == "float32") return Through<uint32_t>(MakeTable(8, 23));
  if (type.name == "bfloat16") return Through<uint16_t>(MakeTable(8, 7));
  if (type.name == "float16") return Through<uint16_t>(MakeTable(5, 10));
  if (type.name == "float8_e4m3fn") return Through<uint8_t>(MakeTable(4, 3));
  if (type.name == "float8_e5m2") return Through<uint8_t>(MakeTable(5, 2));
  return {};
}

}  // namespace kvf::cli
