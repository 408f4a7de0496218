#ifndef KVFERRY_TRANSFER_BACKENDS_OFI_FABRIC_H_
#define KVFERRY_TRANSFER_BACKENDS_OFI_FABRIC_H_

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "transfer/backends/ofi/contexts.h"
#include "transfer/backends/ofi/provider.h"
#include "transfer/backends/poller.h"

namespace kvf::ofi {

// `error` is a libfabric code, of either sign.
absl::Status Failure(kvf_code code, std::string_view what, ssize_t error);

struct Completion {
  Role role;
  uint64_t key;
  int error = 0;  // Positive.
  size_t length = 0;
  uint64_t tag = 0;
};

// One provider's domain, receiving endpoint, completion queue and
// registrations.
class Fabric {
 public:
  struct Close {
    void operator()(auto* object) const { fi_close(&object->fid); }
  };
  template <typename T>
  using Handle = std::unique_ptr<T, Close>;
  struct Endpoint {
    Handle<fid_cq> queue;  // Empty if it shares the fabric's.
    int wait_fd = -1;
    Handle<fid_av> addresses;
    Handle<fid_ep> endpoint;
  };

  // The descriptors of further queues go into `poller`, with key 0.
  explicit Fabric(Poller& poller) : poller_(poller) {}
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric() { Stop(); }

  absl::Status Open(Info info, const BackendConfig& config);
  // Ends every op, with no completion. Nothing else may be called afterwards.
  void Stop();

  const fi_info& info() const { return *info_; }
  uint32_t tag_bits() const;
  uint64_t tag_mask() const { return ~uint64_t{0} >> (64 - tag_bits()); }
  // Where the receiving endpoint is reached.
  const std::string& name() const { return name_; }
  fid_ep* receiver() const { return receiver_.endpoint.get(); }
  fid_av* receivers_addresses() const { return receiver_.addresses.get(); }
  // Another, to send from. It must be closed before Stop().
  absl::StatusOr<Endpoint> OpenSender();
  void CloseSender(Endpoint& sender);
  // Every op is posted through these.
  Contexts& contexts() { return *contexts_; }

  absl::StatusOr<MemoryId> Register(std::byte* data, size_t length);
  void Deregister(MemoryId memory) { regions_.erase(memory); }
  absl::StatusOr<void*> Descriptor(MemoryId memory) const;

  // Advances the provider, and appends what has completed. Returns false if
  // there may be more.
  bool Read(std::vector<Completion>& completions);
  // The failure at the head of the queue, without advancing the provider.
  std::optional<Completion> ReadFailure() {
    return ReadFailureFrom(queue_.get());
  }
  // Logs the errors that belong to no op.
  void DrainEvents();

  // -1 if the provider must be polled.
  int wait_fd() const { return wait_fd_; }
  bool TryWait();

 private:
  absl::Status OpenQueue(Handle<fid_cq>& queue, int& wait_fd);
  absl::Status OpenEndpoint(Endpoint& result);
  absl::Status OpenWithoutListener(Endpoint& sender);
  absl::Status OpenEndpointAs(fi_info& info, Endpoint& result);
  bool ReadFrom(fid_cq* queue, std::vector<Completion>& completions);
  std::optional<Completion> ReadFailureFrom(fid_cq* queue);

  Poller& poller_;
  const BackendConfig* config_ = nullptr;
  Info info_;
  std::optional<Contexts> contexts_;
  Handle<fid_fabric> fabric_;
  Handle<fid_eq> events_;
  Handle<fid_domain> domain_;
  Handle<fid_cq> queue_;
  std::vector<fid_cq*> senders_queues_;
  std::unordered_map<MemoryId, Handle<fid_mr>> regions_;
  Endpoint receiver_;
  std::string name_;
  MemoryId last_memory_ = 0;
  int wait_fd_ = -1;
};

}  // namespace kvf::ofi

#endif  // KVFERRY_TRANSFER_BACKENDS_OFI_FABRIC_H_
