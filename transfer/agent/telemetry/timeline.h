#ifndef KVFERRY_TRANSFER_AGENT_TELEMETRY_TIMELINE_H_
#define KVFERRY_TRANSFER_AGENT_TELEMETRY_TIMELINE_H_

#include <cstdint>
#include <string_view>

#include "transfer/base/time.h"

namespace kvf {

// Hears when each chunk was in each stage. Loop thread only.
class Timeline {
 public:
  enum class Stage : uint8_t { kGather, kWire, kScatter };

  struct Span {
    Stage stage;
    Time begin;
    Time end;
    std::string_view request;  // Empty outside a session.
    uint64_t transfer;
    uint64_t chunk;
    uint64_t bytes;
  };

  virtual ~Timeline() = default;
  virtual void Add(const Span& span) = 0;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_TELEMETRY_TIMELINE_H_
