// The C functions for transceivers.
#include "abi/boundary.h"
#include "abi/transceiver_object.h"
#include "orchestration/plane/zmq_plane.h"

// The C functions must be global.
using namespace kvf;  // NOLINT(google-build-using-namespace)

namespace {

class Rank final : public NodeService {
 public:
  Rank(Engine& engine, std::unique_ptr<Plane> plane,
       std::shared_ptr<const Cache> cache)
      : cache_(std::move(cache)),
        plane_(std::move(plane)),
        transceiver_(engine, *plane_, cache_->layout()) {}

  Transceiver& transceiver() { return transceiver_; }

  kvf_stats Stats() const override { return transceiver_.Stats(); }
  void BeginDrain() override { transceiver_.BeginDrain(); }
  bool SettleDrain() override { return transceiver_.SettleDrain(); }
  bool Poll() override { return transceiver_.Poll(); }
  int wait_fd() const override { return plane_->wait_fd(); }
  bool needs_poll() const override { return plane_->needs_poll(); }
  void Shutdown(const absl::Status& cause) override {
    transceiver_.Shutdown(cause);
  }
  bool flushed() override { return transceiver_.flushed(); }

 private:
  std::shared_ptr<const Cache> cache_;
  std::unique_ptr<Plane> plane_;
  Transceiver transceiver_;
};

absl::StatusOr<Cache> ReadCache(const kvf_cache* given) {
  KVF_ASSIGN_OR_RETURN(kvf_cache cache, ReadStruct(given, "cache"));
  KVF_ASSIGN_OR_RETURN(
      std::vector<kvf_group> groups,
      ReadStructs(cache.groups, cache.group_count, kMaxGroups, "groups"));
  std::vector<std::vector<kvf_tensor>> tensors;
  for (kvf_group& group : groups) {
    KVF_ASSIGN_OR_RETURN(tensors.emplace_back(),
                         ReadStructs(group.tensors, group.tensor_count,
                                     size_t{2} * kMaxLayers, "tensors"));
    group.tensors = tensors.back().data();
  }
  cache.groups = groups.data();
  return Cache::From(cache);
}

// Only its id and peers are set.
absl::StatusOr<ReceiveSpec> ReadRemoteSend(const char* id,
                                           const char* const* peers,
                                           size_t peer_count) {
  ReceiveSpec send;
  KVF_ASSIGN_OR_RETURN(send.id, ReadName(id));
  KVF_RETURN_IF_ERROR(
      ReadPeers({.peers = peers, .peer_count = peer_count}, send));
  return send;
}

}  // namespace

kvf_error* kvf_transceiver_open(const kvf_cache* cache,
                                const kvf_option* options, size_t option_count,
                                kvf_transceiver* transceiver) {
  return Guard([&]() -> absl::Status {
    KVF_RETURN_IF_ERROR(NotNull(transceiver, "transceiver"));
    KVF_ASSIGN_OR_RETURN(Cache checked, ReadCache(cache));
    KVF_ASSIGN_OR_RETURN(const auto given,
                         ArrayOf(options, option_count, "options"));
    KVF_ASSIGN_OR_RETURN(Options parsed, ParseOptions(given));
    if (checked.memory().kind == KVF_MEMORY_CUDA &&
        checked.memory().device >= 0)
      parsed.cuda_device = checked.memory().device;
    KVF_ASSIGN_OR_RETURN(
        const Options settled,
        SettleOptions(std::move(parsed), checked.bytes_per_token()));
    KVF_ASSIGN_OR_RETURN(const OwnAddresses own, ResolveOwnAddresses(settled));
    KVF_ASSIGN_OR_RETURN(
        std::unique_ptr<Port> port,
        Port::Open(own.listen, Authenticator::Of(settled.secrets)));
    HostPort address = own.advertise;
    if (address.port == 0) address.port = port->address().port;

    auto object = std::make_shared<TransceiverObject>(
        std::make_shared<const Cache>(std::move(checked)), address.ToString());
    KVF_ASSIGN_OR_RETURN(object->node, Node::Open(settled, own, object->address,
                                                  std::move(port)));
    KVF_ASSIGN_OR_RETURN(std::unique_ptr<Plane> plane,
                         OpenZmqPlane(*object->node->agent().port()));
    const RankLayout& layout = object->cache->layout();
    object->node->set_position(
        {layout.tp_rank, layout.pp_rank,
         layout.cp_size > 1 ? std::optional(layout.cp_rank) : std::nullopt});
    for (const Region& tensor : object->cache->tensors())
      KVF_RETURN_IF_ERROR(object->node->agent().AdoptMemory(tensor));
    // Now, so that no request waits for it. A read-only cache can still send.
    CheckWritable(*object).IgnoreError();
    auto rank = std::make_unique<Rank>(object->node->agent().engine(),
                                       std::move(plane), object->cache);
    object->transceiver = &rank->transceiver();
    object->incarnation =
        object->node->agent().engine().identity().info.incarnation;
    KVF_RETURN_IF_ERROR(object->node->Start(std::move(rank)));
    transceiver->id = Publish(std::move(object));
    return absl::OkStatus();
  });
}

kvf_error* kvf_transceiver_close(kvf_transceiver transceiver) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Withdraw<TransceiverObject>(transceiver.id));
    found->node->Close();
    return absl::OkStatus();
  });
}

kvf_error* kvf_transceiver_drain(kvf_transceiver transceiver, double wait,
                                 int32_t* drained) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    return found->node->Drain(wait, drained);
  });
}

kvf_error* kvf_transceiver_address(kvf_transceiver transceiver,
                                   const char** address) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_RETURN_IF_ERROR(NotNull(address, "address"));
    *address = found->address.c_str();
    return absl::OkStatus();
  });
}

kvf_error* kvf_transceiver_incarnation(kvf_transceiver transceiver,
                                       uint64_t* incarnation) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_RETURN_IF_ERROR(NotNull(incarnation, "incarnation"));
    *incarnation = found->incarnation;
    return absl::OkStatus();
  });
}

kvf_error* kvf_transceiver_stats(kvf_transceiver transceiver,
                                 kvf_stats* stats) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    return found->node->ReadStats(stats);
  });
}

kvf_error* kvf_transceiver_metrics(kvf_transceiver transceiver, char** text) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    return found->node->ReadMetrics(text);
  });
}

kvf_error* kvf_transceiver_probe(kvf_transceiver transceiver,
                                 const char* address, double timeout,
                                 kvf_op* op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_RETURN_IF_ERROR(NotNull(op, "op"));
    KVF_ASSIGN_OR_RETURN(std::string peer, ReadAddress(address));
    KVF_ASSIGN_OR_RETURN(
        const Duration patience,
        TimeoutOf(timeout, found->node->agent().options().timeout));
    const auto created = std::make_shared<Op>(found->node, OpKind::kProbe);
    auto start = [rank = found->transceiver, peer = std::move(peer),
                  deadline = Clock::now() + patience](OutcomeCallback done) {
      return ControlsOf(rank->StartProbe(peer, deadline, std::move(done)));
    };
    return Op::Launch(created, std::move(start), op);
  });
}

kvf_error* kvf_transceiver_cancel(kvf_transceiver transceiver, const char* id,
                                  const char* reason) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_ASSIGN_OR_RETURN(const std::string name, ReadName(id));
    return found->node->agent().Post(
        [rank = found->transceiver, name, cause = CancelledBecause(reason)] {
          rank->Cancel(name, cause);
        });
  });
}

kvf_error* kvf_transceiver_extend_remote_send(kvf_transceiver transceiver,
                                              const char* id,
                                              const char* const* peers,
                                              size_t peer_count,
                                              double timeout) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_ASSIGN_OR_RETURN(ReceiveSpec send,
                         ReadRemoteSend(id, peers, peer_count));
    Agent& agent = found->node->agent();
    KVF_ASSIGN_OR_RETURN(const Duration more,
                         TimeoutOf(timeout, agent.options().timeout));
    return agent.Post(
        [rank = found->transceiver, send = std::move(send), more] {
          rank->ExtendRemoteSend(send.id, send.peers, more);
        });
  });
}

kvf_error* kvf_transceiver_cancel_remote_send(kvf_transceiver transceiver,
                                              const char* id,
                                              const char* const* peers,
                                              size_t peer_count,
                                              const char* reason) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found,
                         Find<TransceiverObject>(transceiver.id));
    KVF_ASSIGN_OR_RETURN(ReceiveSpec send,
                         ReadRemoteSend(id, peers, peer_count));
    return found->node->agent().Post([rank = found->transceiver,
                                      send = std::move(send),
                                      cause = CancelledBecause(reason)] {
      rank->CancelRemoteSend(send.id, send.peers, cause);
    });
  });
}
