#ifndef KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_
#define KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "orchestration/plane/plane.h"
#include "transfer/agent/config/address.h"

namespace kvf {

struct ListeningPlane {
  std::unique_ptr<Plane> plane;
  uint16_t port = 0;
};

// A ROUTER on `listen`, whose host is numeric, and a DEALER for each address
// dialled. A secret turns on CURVE, and admits only those who have it.
absl::StatusOr<ListeningPlane> OpenZmqPlane(const HostPort& listen,
                                            std::string_view secret);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_
