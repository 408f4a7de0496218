#ifndef KVFERRY_TRANSFER_AGENT_WRITE_WRITE_REQUEST_H_
#define KVFERRY_TRANSFER_AGENT_WRITE_WRITE_REQUEST_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "transfer/agent/telemetry/outcome.h"
#include "transfer/plan/packing.h"
#include "transfer/protocol/authenticator.h"
#include "transfer/staging/copy_engine.h"

namespace kvf {

// Spreads the chunks of one or more writes over time.
class Pacer {
 public:
  explicit Pacer(uint64_t bytes_per_second)
      : rate_(static_cast<double>(bytes_per_second)) {}

  // A chunk's credit lies idle until the chunk is paid for, so chunks are small
  // enough to be paid for soon.
  uint64_t chunk_bytes() const {
    constexpr double kSecondsAChunk = 0.02;
    return std::max<uint64_t>(
        256, static_cast<uint64_t>(rate_ * kSecondsAChunk) / 256 * 256);
  }

  // When `bytes` more may go. They are paid for first, so that the cap holds
  // from the first chunk; a little lateness may be made up.
  Time Reserve(uint64_t bytes, Time now) {
    const Time from =
        paid_until_ == Time()
            ? now
            : std::max(paid_until_, now - std::chrono::milliseconds(5));
    return paid_until_ = from + FromSeconds(static_cast<double>(bytes) / rate_);
  }

 private:
  double rate_;
  Time paid_until_;
};

// What precedes a write's payload: where it goes, and then its notice.
struct WriteHeader {
  // Any thread may make one, which keeps long digests off the loop.
  static WriteHeader Make(PackedList destination, bool labelled,
                          std::string_view notice,
                          const Authenticator& authenticator);

  std::string bytes;
  bool labelled = false;
  uint64_t destination_bytes = 0;
  uint64_t destination_weight = 0;
  std::string digest;  // May be left empty for a short header.
};

struct WriteRequest {
  Token token{};
  std::shared_ptr<const CopyList> source;
  WriteHeader header;
  std::shared_ptr<Fence> ready;  // Optional, as is the pacer.
  std::shared_ptr<Pacer> pacer;
  bool low_priority = false;
  uint64_t session = 0;  // Writes with one number, if not 0, share their turns.
  Time deadline;
  std::string name;  // For the timeline.
  OutcomeCallback done;
  uint64_t scope = 0;  // See kvf_write_args.
  std::optional<Read> read;
};

// The source of a write that has only a header.
inline std::shared_ptr<const CopyList> NoBytes() {
  return std::make_shared<CopyList>(kvf_memory{}, std::vector<Extent>(),
                                    std::vector<Pattern>());
}

using WriteId = uint64_t;

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_WRITE_WRITE_REQUEST_H_
