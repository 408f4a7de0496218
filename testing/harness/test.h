// The fixture and the assertions of tests between real processes.
#ifndef KVFERRY_TESTING_HARNESS_TEST_H_
#define KVFERRY_TESTING_HARNESS_TEST_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kvferry.hpp"
#include "testing/harness/agent.h"
#include "testing/harness/rank.h"

namespace kvf::test {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  // The backend under test, and then `more`.
  static kvferry::Options Options(kvferry::Options more = {});
};

#define KVF_FOR_EACH_BACKEND(Suite)                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                      \
                           ::testing::ValuesIn(kvferry::BackendNames()), \
                           [](const auto& info) { return info.param; })

using ::testing::AssertionResult;
using Words = std::vector<std::string>;

AssertionResult Succeeds(const Op& op);
// The op ends with `code`, and a message that has all the words.
AssertionResult Fails(const Op& op, kvf_code code, const Words& words = {});
// The call throws such an error.
AssertionResult Refused(const std::function<void()>& call, kvf_code code,
                        const Words& words = {});

// The write succeeds and lands, and no other byte of the receiver changes.
AssertionResult Lands(Agent& sender, Agent& receiver, const Write& write);
// The receive succeeds, and the request's elements are there.
AssertionResult Arrives(const Op& receive, Rank& receiver,
                        const Request& request);
// Both sides of a new session in the same blocks succeed, and it arrives.
AssertionResult Moves(Rank& sender, Rank& receiver, const Request& request);

// The condition comes true within kPatience.
AssertionResult Eventually(const std::function<bool()>& condition);
// No work is left, and all staging is back in the pool.
AssertionResult Settles(const std::function<kvf_stats()>& stats);
template <typename Party>
AssertionResult Settles(const Party& party) {
  return Settles(std::function([&] { return party.Stats(); }));
}
// The party has credited chunks of a write, which must be slow enough to catch.
template <typename Party>
AssertionResult StartsReceiving(const Party& party) {
  return Eventually([&] { return party.Stats().staging_in_use_bytes > 0; });
}

void Sleep(double seconds);
double Now();

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_TEST_H_
