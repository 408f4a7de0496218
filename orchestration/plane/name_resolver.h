#ifndef KVFERRY_ORCHESTRATION_PLANE_NAME_RESOLVER_H_
#define KVFERRY_ORCHESTRATION_PLANE_NAME_RESOLVER_H_

#include <list>
#include <memory>
#include <string>

#include "transfer/base/host_port.h"

namespace kvf {

// Looks host names up in the background. ZeroMQ would do it on its one thread,
// where a slow name server would stall every peer. Of a name's addresses, it
// answers with one that takes a connection, or else the first.
class NameResolver {
 public:
  struct Answer {
    std::string key;
    absl::StatusOr<HostPort> address;
  };

  NameResolver();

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
