#include <chrono>
#include <functional>
#include <thread>

#include "benchmarks/scenarios/scenario.h"
#include "cli/support/measure.h"
#include "cli/support/size.h"

namespace kvf::cli {
namespace {

constexpr int kRounds = 5;
constexpr uint64_t kSmallTokens = 16;

void Sleep(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

// Runs small sessions a millisecond apart, until `enough` says so at the
// sender, and adds how long each took.
void RunSmallSessions(Endpoint& end, const std::vector<int64_t>& blocks,
                      const std::function<bool()>& enough,
                      std::vector<double>& seconds) {
  for (bool last = false; !last;) {
    auto args = KVF_INIT(kvf_send_args);
    if (end.sends()) {
      last = enough();
      args.aux = kvferry::AsBytes(last ? "last" : "");
    } else {
      // The offer is then there already, so no wait for it is timed.
      Sleep(0.001);
    }
    const double start = Now();
    const kvferry::Op op = end.Start(blocks, kSmallTokens, args);
    if (end.Finish(op, kSmallTokens).aux == "last") last = true;
    seconds.push_back(Now() - start);
  }
}

}  // namespace

Figures MeasureFairness(Team& team, const Scenario& scenario) {
  const uint64_t large_tokens = kGiB / SmallModel().BytesPerToken();
  Endpoint end(team, scenario, SmallModel(), large_tokens + kSmallTokens);
  const std::vector<int64_t> large = end.Allocate(large_tokens);
  const std::vector<int64_t> small = end.Allocate(kSmallTokens);
  end.Finish(end.Start(large, large_tokens), large_tokens);

  std::vector<double> alone;
  std::vector<double> beside;
  for (int round = 0; round < kRounds; ++round) {
    int left = 100;
    RunSmallSessions(end, small, [&] { return --left == 0; }, alone);
    const kvferry::Op op = end.Start(large, large_tokens);
    RunSmallSessions(
        end, small, [&] { return op.WaitFor(0).has_value(); }, beside);
    end.Finish(op, large_tokens);
  }
  return team
      .AllGather(Figures{{"alone_p99_ms", Percentile(alone, 99) * 1e3},
                         {"beside_p99_ms", Percentile(beside, 99) * 1e3},
                         {"sessions_beside", beside.size()}})
      .back();
}

Figures MeasureStreaming(Team& team, const Scenario& scenario) {
  // A fifth of Llama-3.3-70B's layers, of 16 MiB each.
  const Model model = Model::Dense("streamed", 16, 8, 128);
  constexpr uint64_t kTokens = 4096;
  constexpr double kPrefillSlowness = 2;
  Endpoint end(team, scenario, model, kTokens);
  const std::vector<int64_t> blocks = end.Allocate(kTokens);
  end.Finish(end.Start(blocks, kTokens), kTokens);

  std::vector<double> layer_seconds;
  std::vector<double> tail_seconds;
  for (int round = 0; round < kRounds; ++round) {
    team.Barrier();
    const double start = Now();
    end.Finish(end.Start(blocks, kTokens), kTokens);
    layer_seconds.push_back((Now() - start) / model.layers);

    auto args = KVF_INIT(kvf_send_args);
    args.sliced = 1;
    const kvferry::Op op = end.Start(blocks, kTokens, args);
    double last_ready = 0;
    for (uint32_t layer = 0; end.sends() && layer < model.layers; ++layer) {
      Sleep(kPrefillSlowness * layer_seconds.back());
      last_ready = Now();
      op.SendSlice({sizeof(kvf_slice), layer, layer + 1, 0, kTokens,
                    kvf_ready{},
                    /*last=*/layer + 1 == model.layers ? 1 : 0});
    }
    end.Finish(op, kTokens);
    // Both processes read one clock.
    const auto times = team.AllGather(end.sends() ? last_ready : Now());
    tail_seconds.push_back(times[1] - times[0]);
  }
  return {{"layer_ms", Percentile(layer_seconds, 50) * 1e3},
          {"tail_ms", Percentile(tail_seconds, 50) * 1e3}};
}

}  // namespace kvf::cli
