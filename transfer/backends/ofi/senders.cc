#include "transfer/backends/ofi/senders.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace kvf::ofi {

absl::StatusOr<Senders::Sender*> Senders::ForNewConnection(
    std::string_view name) {
  // tcp buffers unexpected messages from any peer in the endpoint's address
  // vector, whatever their size. An endpoint that knows no peer leaves them in
  // the socket instead.
  if (senders_.empty() && fabric_.info().ep_attr->protocol != FI_PROTO_XNET) {
    senders_.push_back(
        {{}, fabric_.receiver(), {fabric_, fabric_.receivers_addresses()}});
  }
  Sender* newest = nullptr;
  for (Sender& sender : senders_) {
    if (sender.endpoint == nullptr) continue;
    if (!sender.addresses.Has(name)) return &sender;
    newest = &sender;
  }
  const bool memory_serves_one_endpoint =
      (fabric_.info().domain_attr->mr_mode & FI_MR_ENDPOINT) != 0;
  if (newest != nullptr && memory_serves_one_endpoint) return newest;

  KVF_ASSIGN_OR_RETURN(Fabric::Endpoint own, fabric_.OpenSender());
  absl::Cleanup if_out_of_heap = [&] { fabric_.CloseSender(own); };
  senders_.push_back({{}, own.endpoint.get(), {fabric_, own.addresses.get()}});
  std::move(if_out_of_heap).Cancel();
  senders_.back().own = std::move(own);
  return &senders_.back();
}

const Senders::Sender* Senders::OneTooMany() const {
  constexpr size_t kMostSenders = 16;  // Each has buffers of its own.
  const Sender* least_used = nullptr;
  size_t open = 0;
  for (const Sender& sender : senders_) {
    if (!sender.own.endpoint || sender.connections == 0) continue;
    ++open;
    if (least_used == nullptr || sender.connections < least_used->connections)
      least_used = &sender;
  }
  return open > kMostSenders ? least_used : nullptr;
}

void Senders::CloseIfUnused(Sender& sender) {
  if (sender.connections > 0 || !sender.own.endpoint) return;
  fabric_.CloseSender(sender.own);
  sender.endpoint = nullptr;
}

void Senders::ForgetClosed() {
  senders_.remove_if(
      [](const Sender& sender) { return sender.endpoint == nullptr; });
}

bool Senders::any_closed() const {
  return std::ranges::count(senders_, nullptr, &Sender::endpoint) > 0;
}

void Senders::CloseAll() {
  for (Sender& sender : senders_) fabric_.CloseSender(sender.own);
}

}  // namespace kvf::ofi
