#include "testing/faults/fixture.h"

namespace kvf::test {
namespace {

// A later option outranks an earlier one.
kvferry::Options Join(kvferry::Options first, const kvferry::Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

kvferry::Options FaultTest::Patient(const kvferry::Options& more) {
  return Options(Join({{"chunk_size", "64KiB"},
                       {"timeout", "600s"},
                       {"peer_timeout", "600s"},
                       {"quarantine_ttl", "600s"}},
                      more));
}

kvferry::Options FaultTest::Impatient(const kvferry::Options& more) {
  return Patient(Join(
      {{"peer_timeout", kSanitized ? "3s" : "1s"}, {"quarantine_ttl", "200ms"}},
      more));
}

std::vector<std::string> NetworkBackends() {
  std::vector<std::string> names;
  for (const kvf_backend& backend : kvferry::Backends(KVF_BACKENDS_NO_LOAD)) {
    if (backend.reaches_other_hosts != 0) names.emplace_back(backend.name);
  }
  return names;
}

Stream Stream::Trickle(Rank& from, Rank& to, const std::string& id,
                       int64_t first_block) {
  Request request = PlainRequest(id, first_block, 64);
  request.bytes_per_second = 32 * kKiB;
  return Flood(from, to, request);
}

Stream Stream::Flood(Rank& from, Rank& to, const Request& request) {
  Request sliced = request;
  sliced.sliced = true;
  const kvf_stats before = to.Stats();
  const Stream stream{request, from.Offer(sliced), to.Receive(request, from)};
  stream.send.SendSlice({.token_end = request.tokens - 1});
  EXPECT_TRUE(Eventually([&] {
    const kvf_stats now = to.Stats();
    return now.live_writes > before.live_writes ||
           now.bytes_received > before.bytes_received;
  }));
  return stream;
}

void Stream::Finish() const {
  send.SendSlice({.token_begin = request.tokens - 1, .last = true});
}

}  // namespace kvf::test
