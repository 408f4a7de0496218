#ifndef KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_
#define KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_

#include <memory>

#include "orchestration/plane/plane.h"
#include "transfer/agent/port/port.h"

namespace kvf {

// A ROUTER for the callers at `port`, which outlives the plane, and a DEALER
// for each address dialled. The port's secrets turn on CURVE, and admit only
// those who have one.
absl::StatusOr<std::unique_ptr<Plane>> OpenZmqPlane(Port& port);

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_ZMQ_PLANE_H_
