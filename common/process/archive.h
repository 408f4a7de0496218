#ifndef KVFERRY_COMMON_PROCESS_ARCHIVE_H_
#define KVFERRY_COMMON_PROCESS_ARCHIVE_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

// Carries values between processes of one release of one program. A value is
// trivially copyable; a string, vector, pair or tuple of values; or a struct
// that ties its members in one of these:
//   static auto Fields(auto& self) { return std::tie(self.a, self.b); }
//   auto Fields() { return std::tie(a, b); }
// A pointer means something only in the process that it is from.
namespace kvf::process {
namespace archive {

template <typename T>
concept Sequence = requires(T value) { value.resize(0); };

template <typename T>
concept FlatSequence =
    Sequence<T> && std::is_trivially_copyable_v<typename T::value_type>;

// Specialise it, with a static Fields, for a struct that cannot be changed.
template <typename T>
struct Describe {};

template <typename T>
auto Members(T& value) {
  if constexpr (requires { Describe<T>::Fields(value); }) {
    return Describe<T>::Fields(value);
  } else if constexpr (requires { T::Fields(value); }) {
    return T::Fields(value);
  } else if constexpr (requires { value.Fields(); }) {
    return value.Fields();
  } else {
    return std::apply([](auto&... member) { return std::tie(member...); },
                      value);
  }
}

template <typename T>
void Write(std::string& out, const T& value) {
  static_assert(!std::is_same_v<T, const char*>, "pass a std::string");
  if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof(value));
  } else if constexpr (FlatSequence<T>) {
    Write(out, uint64_t{value.size()});
    out.append(reinterpret_cast<const char*>(value.data()),
               value.size() * sizeof(value[0]));
  } else if constexpr (Sequence<T>) {
    Write(out, uint64_t{value.size()});
    for (const auto& element : value) Write(out, element);
  } else {
    // Members only ties them, and nothing here changes one.
    std::apply([&](const auto&... member) { (Write(out, member), ...); },
               Members(const_cast<T&>(value)));
  }
}

inline void Require(bool well_formed) {
  if (!well_formed) {
    throw std::runtime_error("another process sent a malformed message");
  }
}

template <typename T>
void Read(std::string_view& in, T& value) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    Require(in.copy(reinterpret_cast<char*>(&value), sizeof(value)) ==
            sizeof(value));
    in.remove_prefix(sizeof(value));
  } else if constexpr (FlatSequence<T>) {
    uint64_t count = 0;
    Read(in, count);
    Require(count <= in.size() / sizeof(value[0]));
    value.resize(count);
    in.remove_prefix(in.copy(reinterpret_cast<char*>(value.data()),
                             count * sizeof(value[0])));
  } else if constexpr (Sequence<T>) {
    uint64_t count = 0;
    Read(in, count);
    // Grown as it is read, so that a false count allocates nothing.
    value.clear();
    for (; count > 0; --count) {
      typename T::value_type element{};
      Read(in, element);
      value.push_back(std::move(element));
    }
  } else {
    std::apply([&](auto&... member) { (Read(in, member), ...); },
               Members(value));
  }
}

}  // namespace archive

template <typename T>
std::string Encode(const T& value) {
  std::string out;
  archive::Write(out, value);
  return out;
}

template <typename T>
T Decode(std::string_view in) {
  T value{};
  archive::Read(in, value);
  archive::Require(in.empty());
  return value;
}

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_ARCHIVE_H_
