#include "transfer/agent/telemetry/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "transfer/base/names.h"

namespace kvf {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

constexpr std::array kKindNames = {"send",  "receive", "offer",   "pull",
                                   "write", "read",    "arrival", "probe"};
constexpr int kFirstBoundExponent = -14;
// A peer chooses the codes of its failures, and must not add series at will.
constexpr kvf_code kLastCode = KVF_DRAINING;

constexpr std::pair<const char*, Duration Timings::*> kStageFields[] = {
    {"total", &Timings::total},         {"peer_wait", &Timings::peer_wait},
    {"admission", &Timings::admission}, {"planning", &Timings::planning},
    {"gather", &Timings::gather},       {"wire", &Timings::wire},
    {"scatter", &Timings::scatter}};

constexpr struct Stat {
  const char* name;
  uint64_t kvf_stats::* field;
  const char* help;
} kStats[] = {
    {"sent_bytes_total", &kvf_stats::bytes_sent,
     "Payload of writes that peers have confirmed"},
    {"received_bytes_total", &kvf_stats::bytes_received,
     "Payload of writes that have landed here"},
    {"sent_wire_bytes_total", &kvf_stats::wire_bytes_sent,
     "What the confirmed payload took once converted and compressed"},
    {"received_wire_bytes_total", &kvf_stats::wire_bytes_received,
     "What the landed payload took once converted and compressed"},
    {"messages_sent_total", &kvf_stats::messages_sent,
     "Messages other than DATA, on both planes"},
    {"message_sent_bytes_total", &kvf_stats::message_bytes_sent,
     "Size of the messages other than DATA"},
    {"messages_refused_total", &kvf_stats::messages_refused,
     "Malformed, oversized or wrongly signed messages"},
    {"links_retired_total", &kvf_stats::links_retired, "Connections given up"},
    {"buffers_quarantined_total", &kvf_stats::buffers_quarantined,
     "Staging buffers put in quarantine"},
    {"staging_capacity_bytes", &kvf_stats::staging_capacity_bytes,
     "What staging may hold now"},
    {"staging_allocated_bytes", &kvf_stats::staging_allocated_bytes,
     "Staging that is allocated"},
    {"staging_in_use_bytes", &kvf_stats::staging_in_use_bytes,
     "Staging that holds or awaits a chunk"},
    {"quarantine_bytes", &kvf_stats::quarantine_bytes, "Staging in quarantine"},
    {"live_writes", &kvf_stats::live_writes,
     "Writes under way, in both directions"},
    {"live_sessions", &kvf_stats::live_sessions,
     "Sends and receives under way"},
    {"orphaned_requests", &kvf_stats::orphaned_requests,
     "Requests that wait for their send"},
    {"tombstones", &kvf_stats::tombstones, "Ended ids that are remembered"},
    {"rails_up", &kvf_stats::rails_up, "Rails to peers that carry chunks"},
    {"rails_down", &kvf_stats::rails_down,
     "Rails that broke, and have not answered since"},
    {"writes_resumed_total", &kvf_stats::writes_resumed,
     "Incoming writes that went on after a break"},
    {"rdma_fallbacks_total", &kvf_stats::rdma_fallbacks,
     "Peers reached over TCP, though this host has RDMA adapters"},
    {"numa_bindings_denied_total", &kvf_stats::numa_bindings_denied,
     "Staging buffers that could not be placed on the GPU's NUMA node"},
    {"strangers_dropped_total", &kvf_stats::strangers_dropped,
     "Connections that ended without proving the secret"},
    {"unencrypted_peers_total", &kvf_stats::unencrypted_peers,
     "Peers served in the clear, though encrypt=auto would have encrypted"},
    {"secret_changes_total", &kvf_stats::secret_changes,
     "Times that secret_file had new contents"},
    {"strangers", &kvf_stats::strangers,
     "Connections that have yet to prove the secret"},
    {"draining", &kvf_stats::draining, "1 once a drain has begun"},
};

MetricFamily Family(std::string_view name, const char* help) {
  MetricType type = MetricType::Gauge;
  if (name.ends_with("_total")) type = MetricType::Counter;
  if (name.ends_with("_seconds")) type = MetricType::Histogram;
  return {absl::StrCat("kvferry_", name), help, type, {}};
}

ClientMetric& Add(MetricFamily& family, Labels labels, uint64_t value) {
  ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return metric;
}

Labels OutcomeLabels(const char* kind, kvf_code code) {
  const char* outcome = code == KVF_CANCELLED ? "cancelled" : "failed";
  return {{"kind", kind},
          {"outcome", code == KVF_OK ? "succeeded" : outcome},
          {"code", CodeName(code)}};
}

template <typename Histogram>
ClientMetric::Histogram Cumulate(const Histogram& histogram) {
  ClientMetric::Histogram cumulative{.sample_sum = ToSeconds(histogram.sum)};
  int exponent = kFirstBoundExponent;
  for (const uint64_t count : histogram.counts)
    cumulative.bucket.push_back(
        {cumulative.sample_count += count, std::ldexp(1.0, exponent++)});
  cumulative.bucket.back().upper_bound =
      std::numeric_limits<double>::infinity();
  return cumulative;
}

bool HasStage(OpKind kind, Duration Timings::* stage) {
  const bool receives = kind == OpKind::kReceive || kind == OpKind::kPull ||
                        kind == OpKind::kRead || kind == OpKind::kArrival;
  return stage != (receives ? &Timings::gather : &Timings::scatter);
}

size_t BucketOf(Duration duration) {
  const double first_bounds =
      std::ceil(std::ldexp(ToSeconds(duration), -kFirstBoundExponent));
  return std::bit_width(static_cast<uint64_t>(std::max(first_bounds, 1.0)) - 1);
}

}  // namespace

void Metrics::Count(OpKind kind, const Outcome& outcome) {
  Tally& tally = tallies_.at(static_cast<size_t>(kind));
  ++tally.outcomes[std::min(CodeOf(outcome.status), kLastCode + 1)];
  if (outcome.bytes > 0)
    tally.bytes_by_transport[outcome.transport] += outcome.bytes;
  if (!outcome.status.ok()) return;
  for (size_t stage = 0; stage < kStages; ++stage) {
    const Duration spent = outcome.timings.*kStageFields[stage].second;
    Histogram& histogram = tally.stages.at(stage);
    ++histogram.counts.at(std::min(BucketOf(spent), kBuckets - 1));
    histogram.sum += spent;
  }
}

std::string Metrics::Text(
    const kvf_stats& stats,
    const std::map<std::string, uint64_t>& peers_by_transport) const {
  MetricFamily sessions =
      Family("sessions_total", "Sends and receives that have ended");
  MetricFamily others =
      Family("ops_total", "Ops other than sends and receives that have ended");
  MetricFamily bytes =
      Family("moved_bytes_total", "Payload of ended sessions and ops");
  MetricFamily latency =
      Family("latency_seconds", "From the call to a successful outcome");
  MetricFamily stages = Family(
      "stage_seconds", "Time that a success spent in a stage; stages overlap");
  for (size_t index = 0; index < tallies_.size(); ++index) {
    const Tally& tally = tallies_.at(index);
    const char* kind = kKindNames.at(index);
    const bool session = index <= static_cast<size_t>(OpKind::kReceive);
    // A series that began at one would hide its first event from rate().
    std::map<kvf_code, uint64_t> outcomes = tally.outcomes;
    for (kvf_code code = KVF_OK; session && code <= kLastCode; ++code)
      outcomes.try_emplace(code);
    for (const auto& [code, count] : outcomes)
      Add(session ? sessions : others, OutcomeLabels(kind, code), count);
    for (const auto& [transport, count] : tally.bytes_by_transport)
      Add(bytes, {{"kind", kind}, {"transport", transport}}, count);
    if (!tally.outcomes.contains(KVF_OK)) continue;
    Add(latency, {{"kind", kind}}, 0).histogram = Cumulate(tally.stages[0]);
    for (size_t stage = 1; stage < kStages; ++stage) {
      if (!HasStage(static_cast<OpKind>(index), kStageFields[stage].second))
        continue;
      Add(stages, {{"kind", kind}, {"stage", kStageFields[stage].first}}, 0)
          .histogram = Cumulate(tally.stages.at(stage));
    }
  }

  MetricFamily build = Family("build_info", "Always 1");
  Labels identity = {{"version", kVersion}};
  if (position_) {
    identity.push_back({"tp_rank", absl::StrCat(position_->tp_rank)});
    identity.push_back({"pp_rank", absl::StrCat(position_->pp_rank)});
    if (position_->cp_rank)
      identity.push_back({"cp_rank", absl::StrCat(*position_->cp_rank)});
  }
  Add(build, std::move(identity), 1);
  MetricFamily peers = Family("peers", "Peers that are known");
  for (const auto& [transport, count] : peers_by_transport)
    Add(peers, {{"transport", transport}}, count);
  std::vector families{build, sessions, others, bytes, latency, stages, peers};
  for (const Stat& stat : kStats)
    Add(families.emplace_back(Family(stat.name, stat.help)), {},
        stats.*stat.field);
  const prometheus::TextSerializer text;
  return static_cast<const prometheus::Serializer&>(text).Serialize(families);
}

}  // namespace kvf
