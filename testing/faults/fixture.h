// What the tests of real faults share.
#ifndef KVFERRY_TESTING_FAULTS_FIXTURE_H_
#define KVFERRY_TESTING_FAULTS_FIXTURE_H_

#include <cstdint>
#include <string>

#include "testing/harness/test.h"

namespace kvf::test {

// The promised bound on noticing a killed peer, and on closing.
inline constexpr double kPromptly = kSanitized ? 10 : 2;

class FaultTest : public BackendTest {
 protected:
  // No timer fires during the test, unless `more` shortens it.
  static kvferry::Options Patient(const kvferry::Options& more = {});
  // Silence is noticed, and quarantine turns over, within the test.
  static kvferry::Options Impatient(const kvferry::Options& more = {});
};

std::vector<std::string> NetworkBackends();

#define KVF_FOR_EACH_NETWORK_BACKEND(Suite)                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(NetworkBackends()), \
                           [](const auto& info) { return info.param; })

// A session between plain caches that is under way, and stays so until Finish,
// because its last token is held back.
struct Stream {
  // Holds credits throughout: its 64 blocks would take a minute.
  static Stream Trickle(Rank& from, Rank& to, const std::string& id,
                        int64_t first_block = 0);
  // Runs at full speed, so that a fault right after this falls in mid-chunk.
  static Stream Flood(Rank& from, Rank& to, const Request& request);

  void Finish() const;

  Request request;
  Op send;
  Op receive;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_FAULTS_FIXTURE_H_
