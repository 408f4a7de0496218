// The C functions for agents, regions, peers, grants and scopes.
#include <unistd.h>

#include <array>
#include <mutex>
#include <shared_mutex>

#include "abi/agent_objects.h"
#include "abi/boundary.h"
#include "abi/op.h"
#include "transfer/agent/config/address.h"
#include "transfer/plan/limits.h"

// The C functions must be global.
using namespace kvf;  // NOLINT(google-build-using-namespace)

namespace {

// Publishes a child, if `open` succeeds with its handle on the loop.
template <typename Object, typename Open>
absl::StatusOr<uint64_t> Adopt(Object object, Open open) {
  const std::shared_ptr<AgentObject> parent = object.parent;
  KVF_ASSIGN_OR_RETURN(const uint64_t id, PublishChild(std::move(object)));
  absl::Status opened = parent->node->agent().Call(
      [&]() -> absl::Status { return open(*parent->resources, id); });
  if (opened.ok()) return id;
  Disown<Object>(*parent, id);
  return opened;
}

template <typename Object>
absl::Status Release(uint64_t id) {
  KVF_ASSIGN_OR_RETURN(const auto child, Withdraw<Object>(id));
  AgentObject& parent = *child->parent;
  Agent& agent = parent.node->agent();
  try {
    Disown<Object>(parent, id);
    // If the loop has ended, it has let go of everything.
    agent
        .Await([resources = parent.resources, id](Task released) {
          resources->Release(id, std::move(released));
        })
        .IgnoreError();
  } catch (const std::bad_alloc&) {
    // The handle has gone, so the caller may free the memory whatever we say.
    agent.Stop(std::current_exception());
    throw;
  }
  return absl::OkStatus();
}

std::string ProcessName() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return absl::StrCat(host.data(), "/", getpid());
}

absl::Status Expect(const AgentObject& parent, uint64_t grant, double timeout,
                    kvf_op* op) {
  KVF_RETURN_IF_ERROR(NotNull(op, "op"));
  KVF_ASSIGN_OR_RETURN(
      const Duration patience,
      TimeoutOf(timeout, parent.node->agent().options().timeout));
  const auto created = std::make_shared<Op>(parent.node, OpKind::kArrival);
  return Op::Launch(
      created,
      [resources = parent.resources, grant, deadline = Clock::now() + patience](
          OutcomeCallback done) -> Op::Controls {
        StandingGrant* open = resources->FindGrant(grant);
        if (open == nullptr) {
          done({.status = Error(KVF_CANCELLED, "the grant was closed")});
          return {};
        }
        const uint64_t id = open->Expect(deadline, std::move(done));
        return {[open, id](const absl::Status& cause) {
                  open->CancelExpectation(id, cause);
                },
                [open, id](Time later) { open->ExtendExpectation(id, later); }};
      },
      op, /*brief=*/true);
}

}  // namespace

kvf_error* kvf_agent_open(const kvf_option* options, size_t option_count,
                          kvf_agent* agent) {
  return Guard([&]() -> absl::Status {
    KVF_RETURN_IF_ERROR(NotNull(agent, "agent"));
    KVF_ASSIGN_OR_RETURN(const auto given,
                         ArrayOf(options, option_count, "options"));
    KVF_ASSIGN_OR_RETURN(Options parsed, ParseOptions(given));
    KVF_ASSIGN_OR_RETURN(const Options settled,
                         SettleOptions(std::move(parsed), 0));
    KVF_ASSIGN_OR_RETURN(const OwnAddresses own, ResolveOwnAddresses(settled));
    auto object = std::make_shared<AgentObject>();
    KVF_ASSIGN_OR_RETURN(object->node, Node::Open(settled, own, ProcessName()));
    auto resources =
        std::make_unique<AgentResources>(object->node->agent().engine());
    object->resources = resources.get();
    KVF_RETURN_IF_ERROR(object->node->Start(std::move(resources)));
    agent->id = Publish(std::move(object));
    return absl::OkStatus();
  });
}

kvf_error* kvf_agent_close(kvf_agent agent) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Withdraw<AgentObject>(agent.id));
    // The children's handles go last: a release that finds none must be able to
    // rely on the memory being free.
    found->node->Close();
    const std::lock_guard lock(found->mutex);
    found->closed = true;
    for (const auto& [kind, id] : found->children)
      FindHandle(kind, id, true).IgnoreError();
    return absl::OkStatus();
  });
}

kvf_error* kvf_agent_drain(kvf_agent agent, double wait, int32_t* drained) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    return found->node->Drain(wait, drained);
  });
}

kvf_error* kvf_agent_info(kvf_agent agent, kvf_bytes* info) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(info, "info"));
    *info = {found->node->agent().info().data(),
             found->node->agent().info().size()};
    return absl::OkStatus();
  });
}

kvf_error* kvf_agent_stats(kvf_agent agent, kvf_stats* stats) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    return found->node->ReadStats(stats);
  });
}

kvf_error* kvf_agent_metrics(kvf_agent agent, char** text) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    return found->node->ReadMetrics(text);
  });
}

kvf_error* kvf_region_register(kvf_agent agent, void* address, uint64_t length,
                               kvf_memory memory, kvf_region* region) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(region, "region"));
    if (length > 0) KVF_RETURN_IF_ERROR(NotNull(address, "address"));
    const Region range{reinterpret_cast<uint64_t>(address), length, memory};
    if (length > kMaxWriteBytes || range.address + length < length)
      return Invalid("a region of ", length,
                     " bytes overflows the address space");
    KVF_RETURN_IF_ERROR(found->node->agent().AdoptMemory(range));
    KVF_ASSIGN_OR_RETURN(
        region->id,
        Adopt(RegionObject{found}, [](AgentResources& resources, uint64_t id) {
          resources.AddRegion(id);
          return absl::OkStatus();
        }));
    const std::lock_guard lock(found->mutex);
    found->regions[region->id] = range;
    return absl::OkStatus();
  });
}

kvf_error* kvf_region_release(kvf_region region) {
  return Guard([&] { return Release<RegionObject>(region.id); });
}

kvf_error* kvf_peer_add(kvf_agent agent, kvf_bytes info, kvf_peer* peer) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(peer, "peer"));
    KVF_ASSIGN_OR_RETURN(const std::string_view bytes,
                         BytesOf(info, kMaxAuxBytes, "info"));
    KVF_ASSIGN_OR_RETURN(
        peer->id,
        Adopt(PeerObject{found}, [&](AgentResources& resources, uint64_t id) {
          return resources.AddPeer(id, bytes);
        }));
    return absl::OkStatus();
  });
}

kvf_error* kvf_peer_release(kvf_peer peer) {
  return Guard([&] { return Release<PeerObject>(peer.id); });
}

kvf_error* kvf_grant_open(kvf_agent agent, const kvf_span* spans,
                          size_t span_count, kvf_ready ready, kvf_grant* grant,
                          kvf_token* token) {
  return kvf_grant_open_for(agent, KVF_ACCESS_WRITE, spans, span_count, ready,
                            grant, token);
}

kvf_error* kvf_grant_open_for(kvf_agent agent, uint32_t access,
                              const kvf_span* spans, size_t span_count,
                              kvf_ready ready, kvf_grant* grant,
                              kvf_token* token) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(grant, "grant"));
    KVF_RETURN_IF_ERROR(NotNull(token, "token"));
    KVF_ASSIGN_OR_RETURN(const auto given, ArrayOf(spans, span_count, "spans"));
    if (access == 0 || access > (KVF_ACCESS_WRITE | KVF_ACCESS_READ)) {
      return Invalid("access is ", access,
                     ", and must be KVF_ACCESS_WRITE, KVF_ACCESS_READ or both");
    }
    const Access allowed{.write = (access & KVF_ACCESS_WRITE) != 0,
                         .read = (access & KVF_ACCESS_READ) != 0};
    std::shared_lock lock(found->mutex);
    KVF_ASSIGN_OR_RETURN(GrantedRanges checked,
                         GrantedRanges::Create(given, found->regions));
    lock.unlock();
    if (allowed.write)
      KVF_RETURN_IF_ERROR(CheckWritable(*found, checked.regions(),
                                        checked.memory(),
                                        [&] { return checked.extents(); }));
    const auto ranges =
        std::make_shared<const GrantedRanges>(std::move(checked));
    KVF_ASSIGN_OR_RETURN(
        std::shared_ptr<Fence> fence,
        found->node->agent().MakeFence(ranges->memory(), ready));
    Token fresh{};
    KVF_ASSIGN_OR_RETURN(
        grant->id, Adopt(GrantObject{found, ranges},
                         [&](AgentResources& resources, uint64_t id) {
                           fresh = found->node->agent().engine().NewToken();
                           return resources.OpenGrant(
                               id, fresh, ranges, std::move(fence), allowed);
                         }));
    std::ranges::copy(fresh, token->bytes);
    return absl::OkStatus();
  });
}

kvf_error* kvf_grant_bind(kvf_grant grant, kvf_bytes label,
                          const kvf_list* destination) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<GrantObject>(grant.id));
    KVF_RETURN_IF_ERROR(NotNull(destination, "destination"));
    KVF_ASSIGN_OR_RETURN(const std::string_view name,
                         BytesOf(label, kMaxIdBytes, "the label"));
    if (name.empty()) return Invalid("the label is empty");
    KVF_ASSIGN_OR_RETURN(CopyList list, found->ranges->Admit(*destination));
    return found->parent->node->agent().Call([&]() -> absl::Status {
      StandingGrant* open = found->parent->resources->FindGrant(grant.id);
      if (open == nullptr) {
        // Another thread may have closed it since this call began.
        KVF_RETURN_IF_ERROR(Find<GrantObject>(grant.id).status());
        return Error(KVF_NOT_GRANTED, "the grant closed with its region");
      }
      open->Bind(std::string(name),
                 std::make_shared<CopyList>(std::move(list)));
      return absl::OkStatus();
    });
  });
}

kvf_error* kvf_grant_expect(kvf_grant grant, double timeout, kvf_op* op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<GrantObject>(grant.id));
    return Expect(*found->parent, grant.id, timeout, op);
  });
}

kvf_error* kvf_grant_close(kvf_grant grant) {
  return Guard([&] { return Release<GrantObject>(grant.id); });
}

kvf_error* kvf_agent_expect(kvf_agent agent, double timeout, kvf_op* op) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    return Expect(*found, AgentResources::kInbox, timeout, op);
  });
}

kvf_error* kvf_scope_open(kvf_agent agent, uint64_t number, kvf_scope* scope) {
  return Guard([&]() -> absl::Status {
    KVF_ASSIGN_OR_RETURN(const auto found, Find<AgentObject>(agent.id));
    KVF_RETURN_IF_ERROR(NotNull(scope, "scope"));
    KVF_ASSIGN_OR_RETURN(
        scope->id,
        Adopt(ScopeObject{found}, [&](AgentResources& resources, uint64_t id) {
          return resources.OpenScope(id, number);
        }));
    return absl::OkStatus();
  });
}

kvf_error* kvf_scope_fence(kvf_scope scope) {
  return Guard([&] { return Release<ScopeObject>(scope.id); });
}
