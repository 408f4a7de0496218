#include "transfer/agent/drain.h"

#include "transfer/base/log.h"

namespace kvf {

bool Drain::Begin() {
  if (begun()) return false;
  refusal_ = Error(KVF_DRAINING, engine_.identity().info.name,
                   " is draining, and takes no new work");
  LogLine(KVF_LOG_INFO, refusal_.message());
  return true;
}

bool Drain::Settle() {
  if (!begun() || !engine_.settled()) return false;
  // Nothing acknowledges a RESULT, and its sender fails without it.
  if (farewells_end_ == kNever) {
    farewells_end_ = engine_.now() + engine_.options().peer_timeout;
    wake_.Set(farewells_end_);
    engine_.peers().BeginFarewells();
  }
  return engine_.now() >= farewells_end_ || engine_.peers().farewells_over();
}

}  // namespace kvf
