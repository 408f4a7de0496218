#ifndef KVFERRY_TRANSFER_PLAN_ELEMENT_H_
#define KVFERRY_TRANSFER_PLAN_ELEMENT_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace kvf {

// The types between which a cache can be converted.
enum class ElementType : uint8_t {
  kFloat32,
  kBfloat16,
  kFloat16,
  kE4m3,
  kE5m2
};

inline constexpr std::string_view kElementTypeNames[] = {
    "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"};
// A chunk that is a multiple of this splits no element.
inline constexpr uint32_t kWidestElement = 4;

constexpr uint32_t SizeOf(ElementType type) {
  if (type == ElementType::kFloat32) return 4;
  return type == ElementType::kBfloat16 || type == ElementType::kFloat16 ? 2
                                                                         : 1;
}

constexpr std::string_view NameOf(ElementType type) {
  return kElementTypeNames[static_cast<size_t>(type)];
}

constexpr std::optional<ElementType> ElementTypeNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kElementTypeNames); ++i) {
    if (kElementTypeNames[i] == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

// A value is its element times `scale`.
struct Encoding {
  ElementType type = ElementType::kFloat32;
  float scale = 1;

  bool operator==(const Encoding&) const = default;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_PLAN_ELEMENT_H_
