#ifndef KVFERRY_ORCHESTRATION_PLANE_NAME_RESOLVER_H_
#define KVFERRY_ORCHESTRATION_PLANE_NAME_RESOLVER_H_

#include <list>
#include <memory>
#include <string>

#include "transfer/agent/config/address.h"

namespace kvf {

// Looks host names up in the background. ZeroMQ would do it on its one thread,
// where a slow name server would stall every peer.
class NameResolver {
 public:
  struct Answer {
    std::string key;
    absl::StatusOr<HostPort> address;
  };

  NameResolver();

  static bool IsNumeric(const std::string& host);

  // Does nothing while `key` is being looked up already.
  absl::Status Start(const std::string& key, HostPort named);
  // Readable while there are answers to take.
  int wait_fd() const;
  std::list<Answer> Take();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;  // A look-up may outlive the resolver.
};

}  // namespace kvf

#endif  // KVFERRY_ORCHESTRATION_PLANE_NAME_RESOLVER_H_
