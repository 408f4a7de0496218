#include "transfer/backends/ofi/fabric.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <utility>

#include "transfer/backends/events.h"
#include "transfer/base/process_limits.h"
#include "transfer/base/shortage.h"

namespace kvf::ofi {
namespace {

constexpr size_t kQueueEntries = 16384;
constexpr int kMostBatchesPerRead = 16;

absl::Status Check(std::string_view call, int error) {
  return error == 0 ? absl::OkStatus() : Failure(KVF_UNSUPPORTED, call, error);
}

// Calls `open(&object)`, and gives the object to `handle`.
template <typename Handle, typename Open>
int Make(Handle& handle, const Open& open) {
  typename Handle::pointer object = nullptr;
  const int error = open(&object);
  if (error == 0) handle.reset(object);
  return error;
}

// For ofi_rxm's pool of receives. An endpoint that fails for lack of that is
// never freed, so it is not tried.
absl::Status RequireRoomToPin() {
  constexpr uint64_t kMibAnEndpoint = 20;
  const uint64_t mib = PinnableBytes() >> 20;
  if (mib >= kMibAnEndpoint) return absl::OkStatus();
  return Error(KVF_RESOURCE_EXHAUSTED, "an endpoint needs to pin ",
               kMibAnEndpoint, " MiB, and `ulimit -l` leaves ", mib,
               " MiB; raise it");
}

// Providers that lack the option refuse it, which is as good.
void Forbid(fid_ep* endpoint, int option) {
  const bool permitted = false;
  fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &permitted,
            sizeof permitted);
}

}  // namespace

absl::Status Failure(kvf_code code, std::string_view what, ssize_t error) {
  const auto number = static_cast<int>(std::abs(error));
  // libfabric's codes for these are the errno values.
  if (IsShortage(number)) return SystemError(what, number);
  const bool path_is_down =
      code == KVF_PEER_LOST && (number == ENETDOWN || number == ENETUNREACH ||
                                number == EHOSTUNREACH || number == ETIMEDOUT);
  return Error(path_is_down ? KVF_DEADLINE_EXCEEDED : code, what, ": ",
               fi_strerror(number));
}

absl::Status Fabric::Open(Info info, const BackendConfig& config) {
  config_ = &config;
  info_ = std::move(info);
  contexts_.emplace(*info_);
  KVF_RETURN_IF_ERROR(Check("fi_fabric", Make(fabric_, [&](auto** made) {
                              return fi_fabric(info_->fabric_attr, made,
                                               nullptr);
                            })));
  KVF_RETURN_IF_ERROR(Check("fi_domain", Make(domain_, [&](auto** made) {
                              return fi_domain(fabric_.get(), info_.get(), made,
                                               nullptr);
                            })));
  KVF_RETURN_IF_ERROR(OpenQueue(queue_, wait_fd_));
  KVF_RETURN_IF_ERROR(OpenEndpoint(receiver_));

  std::array<char, 1024> name{};
  size_t length = name.size();
  KVF_RETURN_IF_ERROR(
      Check("fi_getname", fi_getname(&receiver()->fid, name.data(), &length)));
  name_.assign(name.data(), length);
  return absl::OkStatus();
}

absl::Status Fabric::OpenQueue(Handle<fid_cq>& queue, int& wait_fd) {
  fi_cq_attr attributes = {.size = kQueueEntries,
                           .format = FI_CQ_FORMAT_TAGGED,
                           .wait_obj = FI_WAIT_FD};
  const auto open = [&](fid_cq** made) {
    return fi_cq_open(domain_.get(), &attributes, made, nullptr);
  };
  if (MaySleep(*info_) && Make(queue, open) == 0 &&
      fi_control(&queue->fid, FI_GETWAIT, &wait_fd) == 0)
    return absl::OkStatus();
  wait_fd = -1;
  attributes.wait_obj = FI_WAIT_NONE;
  return Check("fi_cq_open", Make(queue, open));
}

absl::StatusOr<Fabric::Endpoint> Fabric::OpenSender() {
  Endpoint sender;
  // A queue's fi_trywait calls into every rxm endpoint that it has ever served,
  // closed or not.
  if (info_->ep_attr->protocol == FI_PROTO_RXM)
    KVF_RETURN_IF_ERROR(OpenQueue(sender.queue, sender.wait_fd));
  KVF_RETURN_IF_ERROR(config_->ports.first != 0 &&
                              info_->ep_attr->protocol == FI_PROTO_XNET
                          ? OpenWithoutListener(sender)
                          : OpenEndpoint(sender));
  senders_queues_.reserve(senders_queues_.size() + 1);
  if (sender.wait_fd >= 0) KVF_RETURN_IF_ERROR(poller_.Add(sender.wait_fd, 0));
  if (sender.queue) senders_queues_.push_back(sender.queue.get());
  return sender;
}

void Fabric::CloseSender(Endpoint& sender) {
  sender.endpoint.reset();
  if (sender.wait_fd >= 0) poller_.Remove(std::exchange(sender.wait_fd, -1));
  std::erase(senders_queues_, sender.queue.get());
  sender.queue.reset();
}

absl::Status Fabric::OpenEndpoint(Endpoint& result) {
  const auto source =
      SocketAddress::FromBytes(info_->src_addr, info_->src_addrlen);
  // The ports of an RDMA provider are not TCP's, and no firewall sees them.
  if (config_->ports.first == 0 || !HasIp(*info_) || IsRdma(*info_) || !source)
    return OpenEndpointAs(*info_, result);
  const Info info(fi_dupinfo(info_.get()));
  if (!info) throw std::bad_alloc();
  return ListenInRange(
      *source, config_->ports.first, config_->ports.last,
      [&](const SocketAddress& address) -> absl::StatusOr<bool> {
        std::memcpy(info->src_addr, address.get(), address.size());
        absl::Status opened = OpenEndpointAs(*info, result);
        if (opened.ok()) return true;
        result.endpoint.reset();
        return opened;
      });
}

// tcp knows a sender by the port that it listened on, and refuses it for as
// long as it holds a dead connection under that port, which after a cut is for
// ever. A range's few ports would all end up so. Nobody dials a sender, so it
// takes its name from the kernel's many, and then stops listening.
absl::Status Fabric::OpenWithoutListener(Endpoint& sender) {
  KVF_RETURN_IF_ERROR(OpenEndpointAs(*info_, sender));
  // This puts a socket that is only bound in the place of the listener.
  return Check("fi_setname", fi_setname(&sender.endpoint->fid, info_->src_addr,
                                        info_->src_addrlen));
}

absl::Status Fabric::OpenEndpointAs(fi_info& info, Endpoint& result) {
  if (CoreProvider(*info_) == "verbs") KVF_RETURN_IF_ERROR(RequireRoomToPin());
  fi_av_attr table = {.type = info_->domain_attr->av_type};
  KVF_RETURN_IF_ERROR(
      Check("fi_av_open", Make(result.addresses, [&](auto** made) {
              return fi_av_open(domain_.get(), &table, made, nullptr);
            })));
  KVF_RETURN_IF_ERROR(
      Check("fi_endpoint", Make(result.endpoint, [&](auto** made) {
              return fi_endpoint(domain_.get(), &info, made, nullptr);
            })));
  fid_ep* endpoint = result.endpoint.get();
  KVF_RETURN_IF_ERROR(
      Check("fi_ep_bind", fi_ep_bind(endpoint, &result.addresses->fid, 0)));
  KVF_RETURN_IF_ERROR(
      Check("fi_ep_bind",
            fi_ep_bind(endpoint, &(result.queue ? result.queue : queue_)->fid,
                       FI_TRANSMIT | FI_RECV)));
  if (CoreProvider(*info_) == "efa") {
    // With nowhere to report an error that belongs to no op, efa aborts.
    fi_eq_attr polled = {.size = 64, .wait_obj = FI_WAIT_NONE};
    const auto open = [&](fid_eq** made) {
      return fi_eq_open(fabric_.get(), &polled, made, nullptr);
    };
    if (!events_) KVF_RETURN_IF_ERROR(Check("fi_eq_open", Make(events_, open)));
    KVF_RETURN_IF_ERROR(
        Check("fi_ep_bind", fi_ep_bind(endpoint, &events_->fid, 0)));
    Forbid(endpoint, FI_OPT_CUDA_API_PERMITTED);
    // Its shm provider can deliver a reused buffer's bytes with success.
    if (secure_getenv("FI_EFA_ENABLE_SHM_TRANSFER") == nullptr)
      Forbid(endpoint, FI_OPT_SHARED_MEMORY_PERMITTED);
  }
  absl::Status enabled = Check("fi_enable", fi_enable(endpoint));
  if (!enabled.ok() && info_->ep_attr->protocol == FI_PROTO_RXM) {
    // It has freed part of the endpoint, and closing would free that again.
    static_cast<void>(result.endpoint.release());
  }
  if (enabled.ok() || CoreProvider(*info_) != "verbs") return enabled;
  return Error(
      CodeOf(enabled), enabled.message(),
      "; ofi_rxm sizes its completion queue for FI_UNIVERSE_SIZE peers, "
      "1024 by default. If that is over the adapter's max_cqe (see "
      "`ibv_devinfo -v`) or `ulimit -l`, set it to your number of peers");
}

void Fabric::Stop() {
  // An endpoint refuses to close while regions are bound to it. Otherwise it
  // goes first, so that no op outlives its region.
  if (info_ && (info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0)
    regions_.clear();
  receiver_.endpoint.reset();
  regions_.clear();
}

uint32_t Fabric::tag_bits() const {
  const uint64_t format = info_->ep_attr->mem_tag_format;
  return format == 0 ? 64 : std::bit_width(format);
}

absl::StatusOr<MemoryId> Fabric::Register(std::byte* data, size_t length) {
  const MemoryId id = ++last_memory_;  // Also the key, which must be unique.
  Handle<fid_mr> region;
  int error = Make(region, [&](auto** made) {
    return fi_mr_reg(domain_.get(), data, length, FI_SEND | FI_RECV, 0, id, 0,
                     made, nullptr);
  });
  if (error == 0 && (info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    error = fi_mr_bind(region.get(), &receiver()->fid, 0);
    if (error == 0) error = fi_mr_enable(region.get());
  }
  if (error != 0) return RegistrationFailed(length, fi_strerror(-error));
  regions_[id] = std::move(region);
  return id;
}

absl::StatusOr<void*> Fabric::Descriptor(MemoryId memory) const {
  const auto found = regions_.find(memory);
  if (found == regions_.end()) return UnregisteredBuffer();
  return fi_mr_desc(found->second.get());
}

bool Fabric::Read(std::vector<Completion>& completions) {
  bool emptied = ReadFrom(queue_.get(), completions);
  for (fid_cq* queue : senders_queues_) emptied &= ReadFrom(queue, completions);
  return emptied;
}

bool Fabric::ReadFrom(fid_cq* queue, std::vector<Completion>& completions) {
  std::array<fi_cq_tagged_entry, 64> entries;
  // So that nothing is taken from the provider and then lost.
  completions.reserve(completions.size() +
                      kMostBatchesPerRead * entries.size());
  for (int batch = 0; batch < kMostBatchesPerRead; ++batch) {
    const ssize_t count = fi_cq_read(queue, entries.data(), entries.size());
    if (count == -FI_EAVAIL) {
      if (const std::optional<Completion> failed = ReadFailureFrom(queue))
        completions.push_back(*failed);
      continue;
    }
    if (count <= 0) return true;
    for (const fi_cq_tagged_entry& entry : std::span(entries).first(count)) {
      if (const Context* context = contexts_->Take(entry.op_context)) {
        completions.push_back(
            {context->role, context->key, 0, entry.len, entry.tag});
      }
    }
    if (std::cmp_less(count, entries.size())) return true;
  }
  return false;
}

std::optional<Completion> Fabric::ReadFailureFrom(fid_cq* queue) {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(queue, &entry, 0) != 1) return std::nullopt;
  const int error = entry.err == 0 ? FI_EOTHER : std::abs(entry.err);
  if (error != FI_ENOMSG && error != FI_ECANCELED) {
    std::array<char, 512> buffer{};
    const char* detail = fi_cq_strerror(queue, entry.prov_errno, entry.err_data,
                                        buffer.data(), buffer.size() - 1);
    config_->log(KVF_LOG_INFO,
                 absl::StrCat("libfabric: ", fi_strerror(error), ": ",
                              detail == nullptr ? "" : detail));
  }
  const Context* context = contexts_->Take(entry.op_context);
  if (context == nullptr) return std::nullopt;
  return Completion{context->role, context->key, error};
}

void Fabric::DrainEvents() {
  if (!events_) return;
  fi_eq_err_entry entry{};
  while (fi_eq_readerr(events_.get(), &entry, 0) > 0) {
    config_->log(KVF_LOG_WARNING,
                 absl::StrCat("libfabric: ", fi_strerror(std::abs(entry.err)),
                              " (provider's code ", entry.prov_errno, ")"));
    entry = {};
  }
}

bool Fabric::TryWait() {
  const auto may_sleep = [this](fid_cq* queue) {
    fid* waited = &queue->fid;
    return fi_trywait(fabric_.get(), &waited, 1) == FI_SUCCESS;
  };
  return may_sleep(queue_.get()) &&
         std::ranges::all_of(senders_queues_, may_sleep);
}

}  // namespace kvf::ofi
