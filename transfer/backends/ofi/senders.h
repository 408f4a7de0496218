#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_SENDERS_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_SENDERS_H_

#include <list>
#include <string_view>

#include "transfer/backends/ofi/address_table.h"
#include "transfer/backends/ofi/fabric.h"

namespace kvf::ofi {

// The provider's endpoints that messages leave from.
//
// libfabric has no call that ends the connection to one peer. tcp keeps a dead
// one until the kernel gives up, and after one failed send efa's peer waits for
// that message for ever. So a peer is never dialled twice from one endpoint.
class Senders {
 public:
  struct Sender {
    Fabric::Endpoint own;  // Empty if it is the receiving endpoint.
    fid_ep* endpoint;      // Null once it is closed.
    AddressTable addresses;
    size_t connections = 0;
  };

  explicit Senders(Fabric& fabric) : fabric_(fabric) {}

  // The caller counts its connection in the result, or calls CloseIfUnused.
  absl::StatusOr<Sender*> ForNewConnection(std::string_view name);
  // The one whose peers should be dialled afresh so that it can close, or null.
  const Sender* OneTooMany() const;
  // Its sends then end with no completion, but for those already queued.
  void CloseIfUnused(Sender& sender);
  // Once nothing refers to the closed ones.
  void ForgetClosed();
  bool any_closed() const;
  void CloseAll();

 private:
  Fabric& fabric_;
  std::list<Sender> senders_;
};

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_SENDERS_H_
