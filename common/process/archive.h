#ifndef KVFERRY_COMMON_PROCESS_ARCHIVE_H_
#define KVFERRY_COMMON_PROCESS_ARCHIVE_H_

// Carries values between processes of one release of one program. A value is a
// number, a string, a plain struct, or a standard container of values. A
// pointer means something only in the process that it is from.

#include <boost/pfr/core.hpp>
#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kvf::process {

inline void RequireWellFormed(bool well_formed) {
  if (!well_formed)
    throw std::runtime_error("another process sent a malformed message");
}

struct MessageReader : cereal::BinaryInputArchive {
  explicit MessageReader(std::istream& in)
      : BinaryInputArchive(in), stream(in) {}
  std::istream& stream;
};

}  // namespace kvf::process

// NOLINTBEGIN(readability-identifier-naming): cereal looks these names up.
namespace cereal {

template <typename Archive, typename Struct>
  requires std::is_class_v<Struct> && std::is_aggregate_v<Struct>
void serialize(Archive& archive, Struct& value) {
  // C's structs may hold arrays, whose members PFR cannot count.
  if constexpr (std::is_trivially_copyable_v<Struct>) {
    archive(binary_data(&value, sizeof value));
  } else {
    boost::pfr::for_each_field(value, [&](auto& member) { archive(member); });
  }
}

template <typename Archive, typename T>
  requires(!std::is_same_v<T, const char>)
void serialize(Archive& archive, T*& pointer) {
  archive(binary_data(&pointer, sizeof(void*)));
}

// So that a false count allocates little.
inline void epilogue(BinaryInputArchive& archive,
                     const SizeTag<size_type&>& count) {
  const std::streamsize left =
      static_cast<kvf::process::MessageReader&>(archive)
          .stream.rdbuf()
          ->in_avail();
  kvf::process::RequireWellFormed(count.size == 0 ||
                                  std::cmp_less_equal(count.size, left));
}

}  // namespace cereal
// NOLINTEND(readability-identifier-naming)

namespace kvf::process {

template <typename T>
std::string Encode(const T& value) {
  std::ostringstream out;
  cereal::BinaryOutputArchive{out}(value);
  return std::move(out).str();
}

template <typename T>
T Decode(std::string_view message) {
  std::istringstream in{std::string(message)};
  T value{};
  try {
    MessageReader{in}(value);
  } catch (const cereal::Exception&) {
    RequireWellFormed(false);
  }
  RequireWellFormed(in.peek() == EOF);
  return value;
}

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_ARCHIVE_H_
