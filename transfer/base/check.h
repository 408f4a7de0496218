// Invariants are checked in every build. A broken one throws, so that the agent
// can end its work with a named error and the host process lives on.
#ifndef KVFERRY_TRANSFER_BASE_CHECK_H_
#define KVFERRY_TRANSFER_BASE_CHECK_H_

#include <stdexcept>
#include <string>
#include <utility>

namespace kvf {

class BrokenInvariant final : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void ThrowBrokenInvariant(
    const char* condition, const char* file, int line) {
  throw BrokenInvariant(std::string("the invariant `") + condition + "` at " +
                        file + ":" + std::to_string(line) + " does not hold");
}

}  // namespace kvf

// Not for destructors.
#define KVF_CHECK(condition) \
  ((condition) ? void()      \
               : ::kvf::ThrowBrokenInvariant(#condition, __FILE__, __LINE__))

namespace kvf {

// Removes an entry that must be there, and returns its value.
template <typename Map>
typename Map::mapped_type TakeEntry(Map& map,
                                    const typename Map::key_type& key) {
  auto entry = map.extract(key);
  KVF_CHECK(!entry.empty());
  return std::move(entry.mapped());
}

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BASE_CHECK_H_
