#include "transfer/agent/engine.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "transfer/protocol/codec.h"

namespace kvf {
namespace {

bool IsForReceiver(const MessageBody& body) {
  if (const auto* abort = std::get_if<Abort>(&body)) return abort->from_sender;
  if (const auto* ack = std::get_if<AbortAck>(&body)) return ack->from_sender;
  return std::holds_alternative<Control>(body) ||
         std::holds_alternative<Extend>(body);
}

void Sign(Identity& identity) {
  AgentInfo& info = identity.info;
  info.secret_proof = identity.authenticator.Proof(info.incarnation);
  identity.encoded_info = EncodeAgentInfo(info, identity.authenticator);
}

}  // namespace

Engine::Engine(const Config& config, Platform platform, Time now)
    : options_(config.options),
      platform_(std::move(platform)),
      identity_(Identify(config)),
      planner_(reactor_, platform_.planner, config.planning_steps_per_turn),
      pools_(options_, platform_.memory, platform_.allocator, reactor_, copier_,
             [this] { dispatcher_.Wake(); }),
      dispatcher_(config.limits, reactor_, pools_),
      peers_(identity_, options_, reactor_, dispatcher_, pools_, counters_,
             [this](Peer& peer, TransferId transfer, MessageBody message) {
               OnMessage(peer, transfer, std::move(message));
             }),
      sender_(identity_, reactor_, dispatcher_, copier_, counters_,
              platform_.timeline, platform_.clock),
      receiver_(identity_, reactor_, dispatcher_, copier_, planner_, tags_,
                sender_, counters_, platform_.timeline),
      reader_(reactor_, sender_, receiver_) {
  reactor_.AdvanceTo(now);
}

Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(Config config,
                                                       Platform platform,
                                                       Time now) {
  std::unique_ptr<Engine> engine(new Engine(config, std::move(platform), now));
  for (NamedBackend& backend : config.backends) {
    KVF_RETURN_IF_ERROR(engine->peers_.AddTransport(std::move(backend),
                                                    config.control_receives));
  }
  return engine;
}

void Engine::StockStaging() {
  std::vector<Transport*> rails;
  bool has_neighbours = false;
  for (const auto& transport : peers_.transports()) {
    if (transport->traits().shares_staging) {
      has_neighbours = true;
    } else if (rails.empty() || rails[0]->name() == transport->name()) {
      rails.push_back(transport.get());
    }
  }
  for (const Transport* rail : rails) {
    const size_t each = pools_.send().capacity() / rails.size();
    pools_.send().Stock(rail->domain(), each);
    // A neighbour's buffers are its own, and cannot be made before it comes.
    pools_.receive().Stock(rail->domain(), has_neighbours ? each / 2 : each);
  }
}

void Engine::SetSecrets(std::span<const std::string> secrets) {
  identity_.authenticator = identity_.authenticator.RotatedTo(secrets);
  Sign(identity_);
  counters_.CountSecretChange();
}

Token Engine::NewToken() const {
  Token token{};
  platform_.random(token);
  return token;
}

uint64_t Engine::NewId() const {
  std::array<uint8_t, sizeof(uint64_t)> bytes{};
  platform_.random(bytes);
  return std::max<uint64_t>(1, std::bit_cast<uint64_t>(bytes));
}

bool Engine::Step(Time now, bool thorough) {
  reactor_.AdvanceTo(now);
  bool moved = RunQueuedWork();
  // Messages come before timers, so that a pause of ours is not taken for a
  // peer's.
  moved |= peers_.Progress(thorough);
  sender_.PollFences();
  receiver_.PollFences();
  moved |= reactor_.RunTimers();
  moved |= RunQueuedWork();
  peers_.Flush();
  moved |= copier_.Poll();
  peers_.Flush();  // RESULT leaves before its caller wakes, and perhaps exits.
  moved |= RunQueuedWork();
  peers_.Flush();
  return moved;
}

kvf_stats Engine::Stats() const {
  kvf_stats stats = counters_.stats();
  pools_.AddTo(stats);
  peers_.AddTo(stats);
  stats.numa_bindings_denied = platform_.memory.bindings_denied();
  stats.live_writes = sender_.live_writes() + receiver_.live_writes();
  return stats;
}

Identity Engine::Identify(const Config& config) const {
  Features features = config.features;
  if (options_.compress == Choice::kOff)
    features = features.Without(Feature::kCompression);
  if (!options_.cuda_ipc) features = features.Without(Feature::kDeviceStaging);
  Identity identity{Authenticator::Of(options_.secrets),
                    {.features = features.Names(),
                     .incarnation = NewId(),
                     .name = config.name,
                     .chunk_bytes = options_.chunk_size,
                     .checksum = options_.checksum,
                     .wants_compression = options_.compress == Choice::kOn}};
  AgentInfo& info = identity.info;
  if (identity.authenticator.keyed() && options_.encrypt != Choice::kOff &&
      config.features.Has(Feature::kEncryption)) {
    KeyExchange::Seed seed{};
    platform_.random(seed);
    info.exchange_key = identity.key_exchange.emplace(seed).public_key();
    info.requires_encryption = options_.encrypt == Choice::kOn;
  }
  for (const auto& [name, backend, network] : config.backends) {
    info.backends.push_back({name, backend->address(),
                             backend->traits().max_message_bytes, network});
  }
  Sign(identity);
  return identity;
}

void Engine::OnMessage(Peer& peer, TransferId transfer, MessageBody message) {
  if (IsForReceiver(message)) {
    receiver_.OnMessage(peer, transfer, std::move(message));
  } else {
    sender_.OnMessage(peer, transfer, message);
  }
}

bool Engine::RunQueuedWork() {
  bool ran = reactor_.RunDeferred();
  while (dispatcher_.Run()) ran |= reactor_.RunDeferred();
  return ran;
}

}  // namespace kvf
