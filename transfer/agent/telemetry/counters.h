#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_COUNTERS_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_COUNTERS_H_

#include <chrono>

#include "transfer/base/log.h"
#include "transfer/base/status.h"
#include "transfer/base/time.h"

namespace kvf {

// The counts of kvf_stats, since the agent began. Loop thread only.
class Counters {
 public:
  void CountSent(uint64_t bytes, uint64_t wire_bytes) {
    stats_.bytes_sent += bytes;
    stats_.wire_bytes_sent += wire_bytes;
  }
  void CountReceived(uint64_t bytes, uint64_t wire_bytes) {
    stats_.bytes_received += bytes;
    stats_.wire_bytes_received += wire_bytes;
  }
  void CountMessages(uint64_t messages, uint64_t bytes) {
    stats_.messages_sent += messages;
    stats_.message_bytes_sent += bytes;
  }
  void CountRetiredConnection() { ++stats_.links_retired; }
  void CountResumedWrite() { ++stats_.writes_resumed; }
  // Also warns, the first time.
  void CountRdmaFallback(std::string_view peer) {
    if (stats_.rdma_fallbacks++ > 0) return;
    Log(KVF_LOG_WARNING, "this host has RDMA adapters, but peer ", peer,
        " is reached over TCP; run `kvferry doctor` on both, or set "
        "require_rdma to forbid this");
  }
  void CountUnencryptedPeer(std::string_view peer) {
    ++stats_.unencrypted_peers;
    Log(KVF_LOG_WARNING, "the cache crosses to or from peer ", peer,
        " in the clear: it runs an earlier release, or has encrypt=off; set "
        "encrypt=on to refuse such peers");
  }
  void CountSecretChange() { ++stats_.secret_changes; }
  // Also logs the message that was dropped, but not so often as to flood.
  void CountRefusal(const absl::Status& cause, Time now) {
    ++stats_.messages_refused;
    if (now < next_refusal_log_) return;
    next_refusal_log_ = now + std::chrono::seconds(1);
    Log(KVF_LOG_WARNING, "refused a message: ", cause.message());
  }

  const kvf_stats& stats() const { return stats_; }

 private:
  kvf_stats stats_{};
  Time next_refusal_log_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_COUNTERS_H_
