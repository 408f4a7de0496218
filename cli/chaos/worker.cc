#include "cli/chaos/worker.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "cli/chaos/messages.h"
#include "cli/chaos/watched_cache.h"
#include "cli/process/child.h"
#include "cli/support/error.h"
#include "cli/support/host.h"
#include "cli/support/measure.h"
#include "cli/support/text.h"
#include "common/process/network.h"

namespace kvf::cli {
namespace {

constexpr uint32_t kLayers = 4;
constexpr double kPatrolSeconds = 2;
// The spare room covers rounding up to blocks.
constexpr uint64_t kCacheTokens =
    (kMostSessionsOfAWorker + 1) * kLongestSession;

// Some pairs of workers then convert layouts, and some do not.
Sharding ShardingOf(uint32_t worker) {
  return worker % 4 == 3 ? Sharding{.layout = "hnd", .block_tokens = 32}
                         : Sharding{};
}

struct Session {
  Order order;
  std::string id;
  std::vector<int64_t> blocks;
  kvferry::Op op;

  bool sends() const { return order.kind == Order::Kind::kSend; }
};

class Worker {
 public:
  Worker(Channel& supervisor, const WorkerSettings& settings)
      : supervisor_(supervisor),
        settings_(settings),
        watched_(Model::Dense("chaos", kLayers, 4, 64),
                 ShardingOf(settings.index), kCacheTokens,
                 settings.seed + 1 + settings.index, settings.memory,
                 [this](const std::string& owner) {
                   Tell({Event::Kind::kLateWrite,
                         Cat("blocks last used by ", owner,
                             " changed after they were refilled")});
                 }),
        cache_(watched_.cache()),
        node_(cache_.description(), settings.options) {}

  void Run() {
    Audit();
    PatrolFromNowOn();
    while (ObeyOrders()) {
      for (const kvf_op op : finished_.Poll(0)) {
        const auto found = std::ranges::find_if(sessions_, [op](auto& entry) {
          return entry.second.op.handle().id == op.id;
        });
        if (found != sessions_.end()) {
          Finish(found->second, found->second.op.Wait());
        }
      }
      while (agenda_.begin()->first <= Now()) {
        agenda_.extract(agenda_.begin()).mapped()();
      }
      AwaitInput(std::array{supervisor_.fd(), finished_.fd()},
                 agenda_.begin()->first - Now());
    }
    node_.Close();
    watched_.Patrol();
  }

 private:
  void Tell(const Event& event) { supervisor_.Send(Encode(event)); }

  Pattern Contents(const Session& session) const {
    return Pattern(settings_.seed).Branch(session.order.session);
  }
  // Differs between the two sides, so it shows if these slots are sent.
  Pattern TailGuard(const Session& session) const {
    return Contents(session).Branch(kLayers + settings_.index);
  }
  Range Tail(const Session& session) const {
    return {session.order.tokens, cache_.Slots(session.blocks)};
  }

  void PatrolFromNowOn() {
    agenda_.emplace(Now() + kPatrolSeconds, [this] {
      watched_.Patrol();
      PatrolFromNowOn();
    });
  }

  void Audit() {
    Tell({.kind = Event::Kind::kAudited,
          .levels = {node_.Stats(), OpenDescriptors()}});
  }

  bool ObeyOrders() {
    while (const auto message = supervisor_.TryReceive()) {
      const auto order = Decode<Order>(*message);
      if (order.kind == Order::Kind::kQuit) return false;
      if (order.kind == Order::Kind::kAudit) {
        Audit();
      } else if (order.kind == Order::Kind::kPatrol) {
        watched_.Patrol();
      } else if (order.kind == Order::Kind::kReset) {
        process::ResetTcpConnections();
      } else {
        Schedule(order);
      }
    }
    return !supervisor_.ended();
  }

  void Schedule(const Order& order) {
    sessions_[order.session] = {order, Cat("session-", order.session)};
    const double now = Now();
    // Steps due at one time run in the order in which they were added.
    const auto at = [&](double delay, void (Worker::*step)(Session&)) {
      agenda_.emplace(now + delay, [this, step, number = order.session] {
        const auto found = sessions_.find(number);
        if (found != sessions_.end()) (this->*step)(found->second);
      });
    };
    at(order.start_at, &Worker::Start);
    if (order.last_slice_at > 0) {
      at(std::max(order.start_at, order.last_slice_at), &Worker::SendLastSlice);
    }
    if (order.stop == Order::Stop::kCancelId) {
      at(order.stop_at, &Worker::Stop);
    } else if (order.stop != Order::Stop::kNever) {
      at(std::max(order.start_at, order.stop_at), &Worker::Stop);
    }
  }

  void Start(Session& session) {
    const Order& order = session.order;
    session.blocks = watched_.Claim(order.tokens);
    cache_.Fill(session.blocks, Tail(session), TailGuard(session));
    if (session.sends()) {
      cache_.Fill(session.blocks, {0, order.tokens}, Contents(session));
      const kvf_blocks blocks = kvferry::AsBlocks(session.blocks);
      auto args = KVF_INIT(kvf_send_args);
      args.id = session.id.c_str();
      args.blocks = &blocks;
      args.group_count = 1;
      args.tokens = order.tokens;
      args.timeout = order.timeout;
      args.bytes_per_second = order.bytes_per_second;
      args.sliced = order.last_slice_at > 0 ? 1 : 0;
      if (args.sliced == 0) args.aux = kvferry::AsBytes(session.id);
      session.op = node_.Send(args);
      if (args.sliced != 0) {
        session.op.SendSlice({sizeof(kvf_slice), 0, 1, 0, UINT64_MAX});
      }
    } else {
      session.op = node_.Receive(session.id, {settings_.addresses[order.peer]},
                                 session.blocks, order.tokens, order.timeout);
    }
    finished_.Watch(session.op);
    Tell({.kind = Event::Kind::kStarted, .session = order.session});
  }

  void SendLastSlice(Session& session) {
    session.op.SendSlice({sizeof(kvf_slice), 1, kLayers, 0, UINT64_MAX,
                          kvf_ready{}, /*last=*/1,
                          kvferry::AsBytes(session.id)});
  }

  void Stop(Session& session) {
    Tell({Event::Kind::kCancelled});
    if (session.order.stop == Order::Stop::kCancelId) {
      node_.Cancel(session.id, "chaos");
    } else if (session.order.stop == Order::Stop::kCancelOp) {
      session.op.Cancel("chaos");
    } else {
      session.op.Close();
      Finish(session, {KVF_CANCELLED, "released"});
    }
  }

  // Returns whether the blocks hold the session's bytes.
  bool Inspect(const Session& session, const kvferry::Result& result) {
    const bool landed = result.ok() && !session.sends();
    if (landed && Commit(Sabotage::kCorruption)) Scribble(session.blocks);
    const bool intact =
        cache_
            .Check(session.blocks, {0, session.order.tokens}, Contents(session))
            .ok();
    const auto require = [&](bool holds, std::string_view otherwise) {
      if (holds) return;
      Tell({Event::Kind::kCorruption, Cat(session.id, " ", otherwise)});
    };
    require(intact || !landed, "succeeded with wrong bytes");
    require(intact || !session.sends(), "had its source overwritten");
    require(!landed || result.aux == session.id, "succeeded with a wrong aux");
    require(
        cache_.Check(session.blocks, Tail(session), TailGuard(session)).ok(),
        "had slots past its last token overwritten");
    return intact;
  }

  // Runs the instant that the outcome is known, and before the op is released.
  void Finish(Session& session, const kvferry::Result& result) {
    const Order order = session.order;
    // Checking takes time, in which a last copy could end and be refilled over.
    // So half of the failed receives go unchecked, and are refilled at once.
    const bool hurry =
        !result.ok() && !session.sends() && order.session % 2 == 0;
    const bool lacks_bytes = !hurry && !Inspect(session, result);
    watched_.Park(session.blocks, session.id);

    if (Commit(Sabotage::kLateWrite)) Scribble(session.blocks);
    if (Commit(Sabotage::kLeak)) Leak();
    sessions_.erase(order.session);
    if (Commit(Sabotage::kHang)) return;
    Tell({Event::Kind::kFinished, result.message, order.session, result.code,
          lacks_bytes, result.transport, Levels{node_.Stats()}});
  }

  // True once, for the kind that was asked for.
  bool Commit(Sabotage kind) {
    return settings_.sabotage == kind && !std::exchange(sabotaged_, true);
  }
  void Scribble(const std::vector<int64_t>& blocks) {
    cache_.Fill(blocks, {0, 1}, Pattern(0));
  }
  void Leak() {
    const int file = shm_open(Cat("/kvferry-sabotage-", getpid()).c_str(),
                              O_CREAT | O_RDWR, 0600);
    for (int i = 0; i < 64; ++i) fcntl(file, F_DUPFD_CLOEXEC, 0);
    forgotten_ = node_.Send("forgotten", watched_.Claim(1), 1, 3600);
  }

  Channel& supervisor_;
  const WorkerSettings& settings_;
  WatchedCache watched_;
  PagedCache& cache_;
  kvferry::Transceiver node_;
  kvferry::Queue finished_;
  std::map<uint64_t, Session> sessions_;
  // Never empty: the next patrol is always in it.
  std::multimap<double, std::function<void()>> agenda_;
  bool sabotaged_ = false;
  kvferry::Op forgotten_;
};

}  // namespace

int ServeChaosWorker() {
  Channel supervisor = ChannelToParent();
  try {
    const auto settings = Decode<WorkerSettings>(supervisor.Receive());
    if (!settings.network_namespace.empty() &&
        !process::EnterNetwork(settings.network_namespace))
      ThrowErrno("cannot enter its network namespace");
    // Warnings about lost peers are what this command is meant to cause.
    if (!settings.verbose) kvf_log_configure(KVF_LOG_ERROR, nullptr, nullptr);
    Worker(supervisor, settings).Run();
    return kExitSuccess;
  } catch (const std::exception& error) {
    const int status = ExitStatusFor(error);
    supervisor.Send(Encode(Event{
        status == kExitBadUsage ? Event::Kind::kBadUsage : Event::Kind::kFailed,
        error.what()}));
    return status;
  }
}

}  // namespace kvf::cli
