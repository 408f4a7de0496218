// C++ owners for the handles of kvferry.h, which has the contracts. Destroying
// an owner releases its handle. Errors are thrown as kvferry::Error; a transfer
// that fails is a Result instead.
#ifndef KVFERRY_HPP_
#define KVFERRY_HPP_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kvferry.h"

namespace kvferry {

class Error : public std::runtime_error {
 public:
  Error(kvf_code code, const char* message)
      : std::runtime_error(message), code_(code) {}
  kvf_code code() const { return code_; }

 private:
  kvf_code code_;
};

// Takes what a C function returned, and throws it if it is an error.
inline void Check(kvf_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<kvf_error, void (*)(kvf_error*)> owner(error,
                                                               kvf_error_free);
  throw Error(kvf_error_code(error), kvf_error_message(error));
}

using Options = std::vector<std::pair<std::string, std::string>>;

inline kvf_bytes AsBytes(std::string_view text) {
  return {text.data(), text.size()};
}

inline kvf_list AsList(std::span<const kvf_span> spans) {
  return {spans.data(), spans.size(), nullptr, 0};
}

inline kvf_list AsList(std::span<const kvf_strided> strided) {
  return {nullptr, 0, strided.data(), strided.size()};
}

inline kvf_blocks AsBlocks(std::span<const int64_t> ids,
                           uint64_t first_token = 0) {
  return {sizeof(kvf_blocks), ids.data(), ids.size(), first_token, 0};
}

namespace detail {

template <typename Handle, kvf_error* (*Free)(Handle)>
class Owner {
 public:
  Owner() = default;
  explicit Owner(Handle handle) : handle_(handle) {}
  Owner(Owner&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Owner& operator=(Owner&& other) noexcept {
    if (this != &other) {
      Close();
      handle_ = std::exchange(other.handle_, {});
    }
    return *this;
  }
  ~Owner() { Close(); }

  // The only error is that the handle went with its agent, which is no harm.
  void Close() noexcept {
    if (handle_.id != 0) kvf_error_free(Free(std::exchange(handle_, {})));
  }
  Handle handle() const { return handle_; }

 protected:
  Handle* out() { return &handle_; }

 private:
  Handle handle_{};
};

inline std::vector<kvf_option> AsOptions(const Options& options) {
  std::vector<kvf_option> raw;
  raw.reserve(options.size());
  for (const auto& [name, value] : options)
    raw.push_back({name.c_str(), value.c_str()});
  return raw;
}

inline std::string AsString(kvf_bytes bytes) {
  if (bytes.length == 0) return {};
  return {static_cast<const char*>(bytes.data), bytes.length};
}

template <typename Handle>
std::string ReadText(kvf_error* (*read)(Handle, char**), Handle handle) {
  char* text = nullptr;
  Check(read(handle, &text));
  return std::unique_ptr<char, void (*)(char*)>(text, kvf_text_free).get();
}

}  // namespace detail

struct Result {
  struct Seconds {
    double total, peer_wait, admission, planning, gather, wire, scatter;
  };

  kvf_code code = KVF_OK;
  std::string message;
  uint64_t bytes = 0;
  std::string aux;
  std::string transport;
  Seconds seconds{};
  bool retryable = false;
  bool encrypted = false;
  uint64_t wire_bytes = 0;

  bool ok() const { return code == KVF_OK; }
};

// How a send ended for one receiving group.
struct Delivery {
  std::string instance;
  std::string peer;
  uint32_t ranks = 0;
  kvf_code code = KVF_OK;
  std::string message;
  bool retryable = false;
  uint64_t bytes = 0;

  bool ok() const { return code == KVF_OK; }
};

// Work with exactly one outcome, such as a write, a read or a session.
class Op : public detail::Owner<kvf_op, kvf_op_release> {
 public:
  using Owner::Owner;

  // Empty if the op is still running after `wait` seconds.
  std::optional<Result> WaitFor(double wait) const {
    auto raw = KVF_INIT(kvf_result);
    Check(kvf_op_wait(handle(), wait, &raw));
    if (raw.done == 0) return std::nullopt;
    return Result{raw.code,
                  raw.message,
                  raw.bytes,
                  detail::AsString(raw.aux),
                  raw.transport,
                  {raw.total_seconds, raw.peer_wait_seconds,
                   raw.admission_seconds, raw.planning_seconds,
                   raw.gather_seconds, raw.wire_seconds, raw.scatter_seconds},
                  raw.retryable != 0,
                  raw.encrypted != 0,
                  raw.wire_bytes};
  }
  Result Wait() const { return WaitFor(-1).value(); }
  void Cancel(const std::string& reason = {}) const {
    Check(kvf_op_cancel(handle(), reason.c_str()));
  }
  void Extend(double timeout) const { Check(kvf_op_extend(handle(), timeout)); }

  // For a sliced send.
  void SendSlice(const kvf_slice& slice) const {
    Check(kvf_send_slice(handle(), &slice));
  }
  // For a send that is done.
  std::vector<Delivery> Deliveries() const {
    size_t count = 0;
    Check(kvf_send_deliveries(handle(), nullptr, 0, &count));
    std::vector<kvf_delivery> raw(count, KVF_INIT(kvf_delivery));
    Check(kvf_send_deliveries(handle(), raw.data(), raw.size(), &count));
    std::vector<Delivery> deliveries;
    deliveries.reserve(raw.size());
    for (const kvf_delivery& one : raw)
      deliveries.push_back({one.instance, one.peer, one.ranks, one.code,
                            one.message, one.retryable != 0, one.bytes});
    return deliveries;
  }
  // For an offer. On return its blocks may be reused.
  void Withdraw() const { Check(kvf_offer_withdraw(handle())); }
  // For a receive or a pull.
  bool WaitLayer(uint32_t layer, double wait = -1) const {
    int32_t landed = 0;
    Check(kvf_receive_wait_layer(handle(), layer, wait, &landed));
    return landed != 0;
  }
};

class Queue : public detail::Owner<kvf_queue, kvf_queue_close> {
 public:
  Queue() { Check(kvf_queue_open(out())); }

  void Watch(const Op& op) const {
    Check(kvf_queue_watch(handle(), op.handle()));
  }
  void WatchLayer(const Op& receive, uint32_t layer) const {
    Check(kvf_queue_watch_layer(handle(), receive.handle(), layer));
  }
  std::vector<kvf_op> Poll(double wait, size_t capacity = 256) const {
    std::vector<kvf_op> ops(capacity);
    size_t count = 0;
    Check(kvf_queue_poll(handle(), wait, ops.data(), capacity, &count));
    ops.resize(count);
    return ops;
  }
  int fd() const {
    int fd = -1;
    Check(kvf_queue_fd(handle(), &fd));
    return fd;
  }
};

class Region : public detail::Owner<kvf_region, kvf_region_release> {
 public:
  using Owner::Owner;

  uint64_t id() const { return handle().id; }
};

class Grant : public detail::Owner<kvf_grant, kvf_grant_close> {
 public:
  Grant() = default;
  Grant(kvf_grant handle, kvf_token token) : Owner(handle), token_(token) {}

  const kvf_token& token() const { return token_; }
  void Bind(std::string_view label, const kvf_list& destination) const {
    Check(kvf_grant_bind(handle(), AsBytes(label), &destination));
  }
  [[nodiscard]] Op Expect(double timeout = 0) const {
    kvf_op op{};
    Check(kvf_grant_expect(handle(), timeout, &op));
    return Op(op);
  }

 private:
  kvf_token token_{};
};

// Destroying it fences it too.
class Scope : public detail::Owner<kvf_scope, kvf_scope_fence> {
 public:
  using Owner::Owner;

  void Fence() noexcept { Close(); }
};

class Prepared : public detail::Owner<kvf_prepared, kvf_prepared_release> {
 public:
  using Owner::Owner;

  kvf_selection All() const { return {handle(), nullptr, KVF_ALL_SPANS}; }
  kvf_selection Pick(std::span<const uint64_t> indices) const {
    return {handle(), indices.data(), indices.size()};
  }
};

class Peer : public detail::Owner<kvf_peer, kvf_peer_release> {
 public:
  using Owner::Owner;

  [[nodiscard]] Op Write(const kvf_write_args& args) const {
    kvf_op op{};
    Check(kvf_write(handle(), &args, &op));
    return Op(op);
  }
  [[nodiscard]] Op Write(const kvf_token& token, const kvf_list& source,
                         const kvf_list& destination,
                         std::string_view notice = {}) const {
    auto args = KVF_INIT(kvf_write_args);
    args.token = token;
    args.source = source;
    args.destination = destination;
    args.notice = AsBytes(notice);
    return Write(args);
  }
  [[nodiscard]] Op WritePrepared(const kvf_token& token,
                                 const kvf_selection& source,
                                 const kvf_selection& destination,
                                 std::string_view notice = {}) const {
    auto args = KVF_INIT(kvf_write_args);
    args.token = token;
    args.prepared_source = source;
    args.prepared_destination = destination;
    args.notice = AsBytes(notice);
    return Write(args);
  }
  [[nodiscard]] Op Read(const kvf_read_args& args) const {
    kvf_op op{};
    Check(kvf_read(handle(), &args, &op));
    return Op(op);
  }
  [[nodiscard]] Op Read(const kvf_token& token, const kvf_list& remote,
                        const kvf_list& local) const {
    auto args = KVF_INIT(kvf_read_args);
    args.token = token;
    args.source = remote;
    args.destination = local;
    return Read(args);
  }
  [[nodiscard]] Op Notify(std::string_view message, double timeout = 0) const {
    kvf_op op{};
    Check(kvf_peer_notify(handle(), AsBytes(message), timeout, &op));
    return Op(op);
  }
  [[nodiscard]] Prepared Prepare(std::span<const kvf_span> spans) const {
    kvf_prepared prepared{};
    Check(kvf_peer_prepare(handle(), spans.data(), spans.size(), &prepared));
    return Prepared(prepared);
  }
};

class Agent : public detail::Owner<kvf_agent, kvf_agent_close> {
 public:
  explicit Agent(const Options& options = {}) {
    const auto raw = detail::AsOptions(options);
    Check(kvf_agent_open(raw.data(), raw.size(), out()));
  }

  // Returns whether nothing is left within `wait` seconds.
  bool Drain(double wait = -1) const {
    int32_t drained = 0;
    Check(kvf_agent_drain(handle(), wait, &drained));
    return drained != 0;
  }
  // Ask again after the secret has been rotated.
  std::string Info() const {
    kvf_bytes info{};
    Check(kvf_agent_info(handle(), &info));
    return detail::AsString(info);
  }
  kvf_stats Stats() const {
    auto stats = KVF_INIT(kvf_stats);
    Check(kvf_agent_stats(handle(), &stats));
    return stats;
  }
  std::string Metrics() const {
    return detail::ReadText(kvf_agent_metrics, handle());
  }
  [[nodiscard]] Region Register(void* address, uint64_t length,
                                kvf_memory memory = {}) const {
    kvf_region region{};
    Check(kvf_region_register(handle(), address, length, memory, &region));
    return Region(region);
  }
  [[nodiscard]] Prepared Prepare(std::span<const kvf_span> spans) const {
    kvf_prepared prepared{};
    Check(kvf_agent_prepare(handle(), spans.data(), spans.size(), &prepared));
    return Prepared(prepared);
  }
  [[nodiscard]] Peer AddPeer(std::string_view info) const {
    kvf_peer peer{};
    Check(kvf_peer_add(handle(), AsBytes(info), &peer));
    return Peer(peer);
  }
  [[nodiscard]] Grant OpenGrant(std::span<const kvf_span> spans,
                                kvf_ready ready = {}) const {
    return OpenGrantFor(KVF_ACCESS_WRITE, spans, ready);
  }
  [[nodiscard]] Grant OpenGrantFor(uint32_t access,
                                   std::span<const kvf_span> spans,
                                   kvf_ready ready = {}) const {
    kvf_grant grant{};
    kvf_token token{};
    Check(kvf_grant_open_for(handle(), access, spans.data(), spans.size(),
                             ready, &grant, &token));
    return {grant, token};
  }
  [[nodiscard]] Scope OpenScope(uint64_t number) const {
    kvf_scope scope{};
    Check(kvf_scope_open(handle(), number, &scope));
    return Scope(scope);
  }
  [[nodiscard]] Op Expect(double timeout = 0) const {
    kvf_op op{};
    Check(kvf_agent_expect(handle(), timeout, &op));
    return Op(op);
  }
};

class Transceiver
    : public detail::Owner<kvf_transceiver, kvf_transceiver_close> {
 public:
  explicit Transceiver(const kvf_cache& cache, const Options& options = {}) {
    const auto raw = detail::AsOptions(options);
    Check(kvf_transceiver_open(&cache, raw.data(), raw.size(), out()));
  }

  // Returns whether nothing is left within `wait` seconds.
  bool Drain(double wait = -1) const {
    int32_t drained = 0;
    Check(kvf_transceiver_drain(handle(), wait, &drained));
    return drained != 0;
  }
  uint64_t Incarnation() const {
    uint64_t incarnation = 0;
    Check(kvf_transceiver_incarnation(handle(), &incarnation));
    return incarnation;
  }
  std::string Address() const {
    const char* address = nullptr;
    Check(kvf_transceiver_address(handle(), &address));
    return address;
  }
  kvf_stats Stats() const {
    auto stats = KVF_INIT(kvf_stats);
    Check(kvf_transceiver_stats(handle(), &stats));
    return stats;
  }
  std::string Metrics() const {
    return detail::ReadText(kvf_transceiver_metrics, handle());
  }
  [[nodiscard]] Op Probe(const std::string& address, double timeout = 0) const {
    kvf_op op{};
    Check(kvf_transceiver_probe(handle(), address.c_str(), timeout, &op));
    return Op(op);
  }
  void Cancel(const std::string& id, const std::string& reason = {}) const {
    Check(kvf_transceiver_cancel(handle(), id.c_str(), reason.c_str()));
  }
  // For a rank that has yet to receive what `peers` send.
  void ExtendRemoteSend(const std::string& id,
                        const std::vector<std::string>& peers,
                        double timeout) const {
    Check(kvf_transceiver_extend_remote_send(handle(), id.c_str(),
                                             AsAddresses(peers).data(),
                                             peers.size(), timeout));
  }
  void CancelRemoteSend(const std::string& id,
                        const std::vector<std::string>& peers,
                        const std::string& reason = {}) const {
    Check(kvf_transceiver_cancel_remote_send(handle(), id.c_str(),
                                             AsAddresses(peers).data(),
                                             peers.size(), reason.c_str()));
  }

  [[nodiscard]] Op Send(const kvf_send_args& args) const {
    kvf_op op{};
    Check(kvf_send(handle(), &args, &op));
    return Op(op);
  }
  [[nodiscard]] Op Receive(const kvf_receive_args& args) const {
    kvf_op op{};
    Check(kvf_receive(handle(), &args, &op));
    return Op(op);
  }
  [[nodiscard]] Op Offer(const kvf_offer_args& args) const {
    kvf_op op{};
    Check(kvf_offer(handle(), &args, &op));
    return Op(op);
  }
  [[nodiscard]] Op Pull(const kvf_receive_args& args) const {
    kvf_op op{};
    Check(kvf_pull(handle(), &args, &op));
    return Op(op);
  }

  // Short forms for a cache of one group.
  [[nodiscard]] Op Send(const std::string& id, std::span<const int64_t> blocks,
                        uint64_t tokens, double timeout = 0) const {
    const kvf_blocks list = AsBlocks(blocks);
    auto args = KVF_INIT(kvf_send_args);
    args.id = id.c_str();
    args.blocks = &list;
    args.group_count = 1;
    args.tokens = tokens;
    args.timeout = timeout;
    return Send(args);
  }
  [[nodiscard]] Op Receive(const std::string& id,
                           const std::vector<std::string>& peers,
                           std::span<const int64_t> blocks, uint64_t tokens,
                           double timeout = 0,
                           std::span<const uint64_t> incarnations = {}) const {
    if (!incarnations.empty() && incarnations.size() != peers.size())
      throw Error(KVF_INVALID_ARGUMENT, "give one incarnation for each peer");
    const std::vector<const char*> addresses = AsAddresses(peers);
    const kvf_blocks list = AsBlocks(blocks);
    auto args = KVF_INIT(kvf_receive_args);
    args.id = id.c_str();
    args.peers = addresses.data();
    args.peer_count = addresses.size();
    if (!incarnations.empty()) args.incarnations = incarnations.data();
    args.blocks = &list;
    args.group_count = 1;
    args.tokens = tokens;
    args.timeout = timeout;
    return Receive(args);
  }

 private:
  static std::vector<const char*> AsAddresses(
      const std::vector<std::string>& peers) {
    std::vector<const char*> addresses;
    addresses.reserve(peers.size());
    for (const std::string& peer : peers) addresses.push_back(peer.c_str());
    return addresses;
  }
};

inline kvf_code Consensus(std::span<const kvf_code> votes) {
  kvf_code agreed = KVF_VOTE_PENDING;
  Check(kvf_consensus(votes.data(), votes.size(), &agreed));
  return agreed;
}

// `flags` is 0 or KVF_BACKENDS_NO_LOAD.
inline std::vector<kvf_backend> Backends(uint32_t flags = 0) {
  size_t count = 0;
  Check(kvf_backends(flags, nullptr, 0, &count));
  std::vector<kvf_backend> backends(count, KVF_INIT(kvf_backend));
  Check(kvf_backends(flags, backends.data(), backends.size(), &count));
  if (count < backends.size()) backends.resize(count);
  return backends;
}

// Their names, in the order of backend=auto. This loads no plugin.
inline std::vector<std::string> BackendNames() {
  std::vector<std::string> names;
  for (const kvf_backend& backend : Backends(KVF_BACKENDS_NO_LOAD))
    names.emplace_back(backend.name);
  return names;
}

}  // namespace kvferry

#endif  // KVFERRY_HPP_
