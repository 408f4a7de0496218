// What a cache should hold, worked out one element at a time. It shares no code
// with the planner, and knows nothing of the other side: an element's value is
// a hash of its request, group, layer, K or V, token, head and place in the
// head.
#ifndef KVFERRY_TESTING_HARNESS_ORACLE_H_
#define KVFERRY_TESTING_HARNESS_ORACLE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "testing/harness/buffer.h"
#include "testing/harness/cache.h"

namespace kvf::test {

// The tokens that a rank holds of a group that has a token axis, in the order
// of its slots.
std::vector<uint64_t> TokensHeld(const Cache& cache, const Group& group,
                                 uint64_t tokens);

class Oracle {
 public:
  // Fills the buffer with guard bytes. Both arguments must outlive the oracle.
  Oracle(const Cache& cache, Buffer& buffer, uint64_t seed);

  // Writes the request's elements, as prefill would.
  void Fill(const Request& request);
  // Expects the request's elements from now on. Empty if they are there.
  std::string Difference(const Request& request);
  // The same for one layer.
  std::string LayerDifference(const Request& request, uint32_t layer);
  // Empty if every byte is as filled, as expected, or still a guard byte.
  std::string Difference() const;
  // The size of the request's elements on this rank.
  uint64_t Bytes(const Request& request) const;

 private:
  struct Run {
    uint64_t offset, length;
  };

  // Writes layers [begin, end) of the request into the model, and says where.
  std::vector<Run> Model(const Request& request, uint32_t begin, uint32_t end);
  std::string Difference(const std::vector<Run>& runs) const;
  std::span<const std::byte> Expected(Run run) const;

  const Cache& cache_;
  Buffer& buffer_;
  std::vector<std::byte> model_;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_ORACLE_H_
