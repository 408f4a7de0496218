#include "transfer/backends/ofi/fabric.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <span>
#include <utility>

#include "transfer/backends/events.h"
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
  return Error(code, what, ": ", fi_strerror(number));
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
  KVF_RETURN_IF_ERROR(OpenQueue());
  KVF_RETURN_IF_ERROR(OpenEndpoint(sender_));
  // tcp buffers unexpected messages from any peer in the endpoint's address
  // vector, whatever their size. An endpoint that knows no peer leaves them in
  // the socket instead.
  if (info_->ep_attr->protocol == FI_PROTO_XNET)
    KVF_RETURN_IF_ERROR(OpenEndpoint(receiver_));

  std::array<char, 1024> name{};
  size_t length = name.size();
  KVF_RETURN_IF_ERROR(
      Check("fi_getname", fi_getname(&receiver()->fid, name.data(), &length)));
  name_.assign(name.data(), length);
  return absl::OkStatus();
}

absl::Status Fabric::OpenQueue() {
  fi_cq_attr attributes = {.size = kQueueEntries,
                           .format = FI_CQ_FORMAT_TAGGED,
                           .wait_obj = FI_WAIT_FD};
  const auto open = [&](fid_cq** made) {
    return fi_cq_open(domain_.get(), &attributes, made, nullptr);
  };
  if (MaySleep(*info_) && Make(queue_, open) == 0 &&
      fi_control(&queue_->fid, FI_GETWAIT, &wait_fd_) == 0)
    return absl::OkStatus();
  wait_fd_ = -1;
  attributes.wait_obj = FI_WAIT_NONE;
  return Check("fi_cq_open", Make(queue_, open));
}

absl::Status Fabric::OpenEndpoint(Endpoint& result) {
  fi_av_attr table = {.type = info_->domain_attr->av_type};
  KVF_RETURN_IF_ERROR(
      Check("fi_av_open", Make(result.addresses, [&](auto** made) {
              return fi_av_open(domain_.get(), &table, made, nullptr);
            })));
  KVF_RETURN_IF_ERROR(
      Check("fi_endpoint", Make(result.endpoint, [&](auto** made) {
              return fi_endpoint(domain_.get(), info_.get(), made, nullptr);
            })));
  fid_ep* endpoint = result.endpoint.get();
  KVF_RETURN_IF_ERROR(
      Check("fi_ep_bind", fi_ep_bind(endpoint, &result.addresses->fid, 0)));
  KVF_RETURN_IF_ERROR(Check(
      "fi_ep_bind", fi_ep_bind(endpoint, &queue_->fid, FI_TRANSMIT | FI_RECV)));
  if (CoreProvider(*info_) == "efa") {
    // With nowhere to report an error that belongs to no op, efa aborts.
    fi_eq_attr polled = {.size = 64, .wait_obj = FI_WAIT_NONE};
    KVF_RETURN_IF_ERROR(Check("fi_eq_open", Make(events_, [&](auto** made) {
                                return fi_eq_open(fabric_.get(), &polled, made,
                                                  nullptr);
                              })));
    KVF_RETURN_IF_ERROR(
        Check("fi_ep_bind", fi_ep_bind(endpoint, &events_->fid, 0)));
    Forbid(endpoint, FI_OPT_CUDA_API_PERMITTED);
    // Its shm provider can deliver a reused buffer's bytes with success.
    if (secure_getenv("FI_EFA_ENABLE_SHM_TRANSFER") == nullptr)
      Forbid(endpoint, FI_OPT_SHARED_MEMORY_PERMITTED);
  }
  return Check("fi_enable", fi_enable(endpoint));
}

void Fabric::Stop() {
  // An endpoint refuses to close while regions are bound to it. Otherwise it
  // goes first, so that no op outlives its region.
  if (info_ && (info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0)
    regions_.clear();
  receiver_.endpoint.reset();
  sender_.endpoint.reset();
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
    error = fi_mr_bind(region.get(), &sender()->fid, 0);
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

void Fabric::Read(std::vector<Completion>& completions) {
  std::array<fi_cq_tagged_entry, 64> entries;
  // So that nothing is taken from the provider and then lost.
  completions.reserve(completions.size() +
                      kMostBatchesPerRead * entries.size());
  for (int batch = 0; batch < kMostBatchesPerRead; ++batch) {
    const ssize_t count =
        fi_cq_read(queue_.get(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) {
      if (const std::optional<Completion> failed = ReadFailure())
        completions.push_back(*failed);
      continue;
    }
    if (count <= 0) return;
    for (const fi_cq_tagged_entry& entry : std::span(entries).first(count)) {
      if (const Context* context = contexts_->Take(entry.op_context)) {
        completions.push_back(
            {context->role, context->key, 0, entry.len, entry.tag});
      }
    }
    if (std::cmp_less(count, entries.size())) return;
  }
}

std::optional<Completion> Fabric::ReadFailure() {
  fi_cq_err_entry entry{};
  if (fi_cq_readerr(queue_.get(), &entry, 0) != 1) return std::nullopt;
  const int error = entry.err == 0 ? FI_EOTHER : std::abs(entry.err);
  if (error != FI_ENOMSG && error != FI_ECANCELED) {
    std::array<char, 512> buffer{};
    const char* detail =
        fi_cq_strerror(queue_.get(), entry.prov_errno, entry.err_data,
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
  fid* queue = &queue_->fid;
  return fi_trywait(fabric_.get(), &queue, 1) == FI_SUCCESS;
}

}  // namespace kvf::ofi
