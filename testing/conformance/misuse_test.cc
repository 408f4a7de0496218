// Every C function, with every kind of wrong handle and from several threads.

#include <atomic>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvferry.hpp"

namespace kvf::test {
namespace {

using ::testing::AnyOf;

enum Kind {
  kAgent,
  kRegion,
  kPeer,
  kGrant,
  kTransceiver,
  kQueue,
  kSend,
  kReceive,
  kPrepared,
  kScope,
  kOffer
};

constexpr kvf_option kShm{"backend", "shm"};
constexpr int64_t kBlock = 0;
constexpr kvf_blocks kBlocks{sizeof kBlocks, &kBlock, 1};
constexpr int64_t kExtents[] = {2, 4, 8};

kvf_code CodeOf(kvf_error* error) {
  const kvf_code code = kvf_error_code(error);
  EXPECT_EQ(*kvf_error_message(error) == '\0', code == KVF_OK);
  kvf_error_free(error);
  return code;
}

// A live handle of each kind.
struct World {
  uint8_t memory[64] = {};
  kvf_tensor tensor{sizeof tensor, memory, 0, "block token dim", 3, kExtents};
  kvf_group group{sizeof group, nullptr, "uint8", 1, &tensor, 1};
  kvf_cache cache{sizeof cache, &group, 1};
  kvferry::Agent agent{{{kShm.name, kShm.value}}};
  kvferry::Agent other{{{kShm.name, kShm.value}}};
  std::string info = other.Info();
  kvferry::Region region = agent.Register(memory, sizeof memory);
  kvf_span span{region.id(), 0, 8};
  kvferry::Peer peer = agent.AddPeer(info);
  kvferry::Grant grant = agent.OpenGrant({&span, 1});
  kvferry::Prepared prepared = agent.Prepare({&span, 1});
  kvferry::Scope scope = agent.OpenScope(1);
  kvferry::Transceiver node{cache, {{kShm.name, kShm.value}}};
  std::string address = node.Address();
  kvferry::Queue queue;
  kvferry::Op send =
      node.Send({sizeof(kvf_send_args), "send", &kBlocks, 1, 4, 1});
  kvferry::Op receive = node.Receive("receive", {address}, {&kBlock, 1}, 4);
  kvferry::Op offer =
      node.Offer({sizeof(kvf_offer_args), "key", &kBlocks, 1, 4});

  uint64_t Id(Kind kind) const {
    return std::vector{
        agent.handle().id, region.id(),         peer.handle().id,
        grant.handle().id, node.handle().id,    queue.handle().id,
        send.handle().id,  receive.handle().id, prepared.handle().id,
        scope.handle().id, offer.handle().id}
        .at(kind);
  }
};

// What one call is given. With `null`, so are its pointers.
struct Arguments {
  World& world;
  uint64_t id;
  bool null = false;

  std::string request = NewRequest();
  const char* address = world.address.c_str();
  kvf_op op{};
  kvf_op polled{};
  kvf_region region{};
  kvf_peer peer{};
  kvf_grant grant{};
  kvf_prepared prepared{};
  kvf_scope scope{};
  kvf_token token{};
  kvf_bytes bytes{};
  kvf_stats stats = KVF_INIT(kvf_stats);
  kvf_result result = KVF_INIT(kvf_result);
  kvf_list list{&world.span, 1};
  kvf_write_args write{sizeof write, {}, list, list};
  kvf_read_args read{sizeof read, {}, list, list};
  kvf_offer_args offer{sizeof offer, request.c_str(), &kBlocks, 1, 4};
  kvf_delivery delivery = KVF_INIT(kvf_delivery);
  kvf_send_args send{sizeof send, request.c_str(), &kBlocks, 1, 4};
  kvf_receive_args receive{
      sizeof receive, request.c_str(), &address, 1, &kBlocks, 1, 4};
  kvf_slice slice{sizeof slice};
  char* text = nullptr;
  size_t count = 0;
  int number = 0;
  uint64_t incarnation = 0;

  ~Arguments() {
    kvf_text_free(text);
    kvf_error_free(kvf_op_release(op));
  }

  static std::string NewRequest() {
    static std::atomic<int> count;
    return std::to_string(++count);
  }
  template <typename T>
  T* operator()(T& value) const {
    return null ? nullptr : &value;
  }
};

struct Function {
  const char* name;
  Kind kind;
  // Whether it has a pointer that may not be null, or frees its handle.
  enum { kPlain, kPointers, kFrees } nature;
  kvf_error* (*call)(Arguments&);
};

#define FUNCTION(name, kind, nature, ...)              \
  Function {                                           \
    #name, kind, Function::nature,                     \
        [](Arguments& a) { return name(__VA_ARGS__); } \
  }

const Function kFunctions[] = {
    FUNCTION(kvf_op_wait, kSend, kPointers, {a.id}, 0, a(a.result)),
    FUNCTION(kvf_op_cancel, kSend, kPlain, {a.id}, nullptr),
    FUNCTION(kvf_op_extend, kSend, kPlain, {a.id}, 1),
    FUNCTION(kvf_op_release, kSend, kFrees, {a.id}),
    FUNCTION(kvf_op_release, kReceive, kFrees, {a.id}),
    FUNCTION(kvf_queue_watch, kQueue, kPlain, {a.id}, a.world.send.handle()),
    FUNCTION(kvf_queue_watch, kReceive, kPlain, a.world.queue.handle(), {a.id}),
    FUNCTION(kvf_queue_watch_layer, kQueue, kPlain, {a.id},
             a.world.receive.handle(), 0),
    FUNCTION(kvf_queue_watch_layer, kReceive, kPlain, a.world.queue.handle(),
             {a.id}, 0),
    FUNCTION(kvf_queue_poll, kQueue, kPointers, {a.id}, 0, a(a.polled), 1,
             a(a.count)),
    FUNCTION(kvf_queue_fd, kQueue, kPointers, {a.id}, a(a.number)),
    FUNCTION(kvf_queue_close, kQueue, kFrees, {a.id}),
    FUNCTION(kvf_agent_close, kAgent, kFrees, {a.id}),
    FUNCTION(kvf_agent_drain, kAgent, kPointers, {a.id}, 0, a(a.number)),
    FUNCTION(kvf_agent_info, kAgent, kPointers, {a.id}, a(a.bytes)),
    FUNCTION(kvf_agent_stats, kAgent, kPointers, {a.id}, a(a.stats)),
    FUNCTION(kvf_agent_metrics, kAgent, kPointers, {a.id}, a(a.text)),
    FUNCTION(kvf_region_register, kAgent, kPointers, {a.id}, a.world.memory, 8,
             {}, a(a.region)),
    FUNCTION(kvf_region_release, kRegion, kFrees, {a.id}),
    FUNCTION(kvf_peer_add, kAgent, kPointers, {a.id},
             kvferry::AsBytes(a.world.info), a(a.peer)),
    FUNCTION(kvf_peer_release, kPeer, kFrees, {a.id}),
    FUNCTION(kvf_grant_open, kAgent, kPointers, {a.id}, a(a.world.span), 1, {},
             a(a.grant), a(a.token)),
    FUNCTION(kvf_grant_open_for, kAgent, kPointers, {a.id}, KVF_ACCESS_READ,
             a(a.world.span), 1, {}, a(a.grant), a(a.token)),
    FUNCTION(kvf_grant_bind, kGrant, kPointers, {a.id}, {"label", 5},
             a(a.list)),
    FUNCTION(kvf_grant_expect, kGrant, kPointers, {a.id}, 0, a(a.op)),
    FUNCTION(kvf_grant_close, kGrant, kFrees, {a.id}),
    FUNCTION(kvf_scope_open, kAgent, kPointers, {a.id},
             1 + std::stoull(a.request), a(a.scope)),
    FUNCTION(kvf_scope_fence, kScope, kFrees, {a.id}),
    FUNCTION(kvf_peer_notify, kPeer, kPointers, {a.id}, {"hello", 5}, 0,
             a(a.op)),
    FUNCTION(kvf_agent_expect, kAgent, kPointers, {a.id}, 0, a(a.op)),
    FUNCTION(kvf_agent_prepare, kAgent, kPointers, {a.id}, a(a.world.span), 1,
             a(a.prepared)),
    FUNCTION(kvf_peer_prepare, kPeer, kPointers, {a.id}, a(a.world.span), 1,
             a(a.prepared)),
    FUNCTION(kvf_prepared_release, kPrepared, kFrees, {a.id}),
    FUNCTION(kvf_write, kPeer, kPointers, {a.id}, a(a.write), a(a.op)),
    FUNCTION(kvf_read, kPeer, kPointers, {a.id}, a(a.read), a(a.op)),
    FUNCTION(kvf_transceiver_close, kTransceiver, kFrees, {a.id}),
    FUNCTION(kvf_transceiver_drain, kTransceiver, kPointers, {a.id}, 0,
             a(a.number)),
    FUNCTION(kvf_transceiver_incarnation, kTransceiver, kPointers, {a.id},
             a(a.incarnation)),
    FUNCTION(kvf_transceiver_address, kTransceiver, kPointers, {a.id},
             a(a.address)),
    FUNCTION(kvf_transceiver_stats, kTransceiver, kPointers, {a.id},
             a(a.stats)),
    FUNCTION(kvf_transceiver_metrics, kTransceiver, kPointers, {a.id},
             a(a.text)),
    FUNCTION(kvf_transceiver_extend_remote_send, kTransceiver, kPointers,
             {a.id}, "remote", a(a.address), 1, 1),
    FUNCTION(kvf_transceiver_cancel_remote_send, kTransceiver, kPointers,
             {a.id}, "remote", a(a.address), 1, nullptr),
    FUNCTION(kvf_transceiver_probe, kTransceiver, kPointers, {a.id},
             a(*a.address), 0, a(a.op)),
    FUNCTION(kvf_transceiver_cancel, kTransceiver, kPointers, {a.id},
             a(a.request[0]), nullptr),
    FUNCTION(kvf_send, kTransceiver, kPointers, {a.id}, a(a.send), a(a.op)),
    FUNCTION(kvf_send_deliveries, kSend, kPointers, {a.id}, a(a.delivery), 1,
             a(a.count)),
    FUNCTION(kvf_offer, kTransceiver, kPointers, {a.id}, a(a.offer), a(a.op)),
    FUNCTION(kvf_offer_withdraw, kOffer, kPlain, {a.id}),
    FUNCTION(kvf_op_release, kOffer, kFrees, {a.id}),
    FUNCTION(kvf_pull, kTransceiver, kPointers, {a.id}, a(a.receive), a(a.op)),
    FUNCTION(kvf_send_slice, kSend, kPointers, {a.id}, a(a.slice)),
    FUNCTION(kvf_receive, kTransceiver, kPointers, {a.id}, a(a.receive),
             a(a.op)),
    FUNCTION(kvf_receive_wait_layer, kReceive, kPointers, {a.id}, 0, 0,
             a(a.number)),
};

// Those that take no handle.
const std::map<std::string, std::function<void(World&)>> kOthers = {
    {"kvf_error_code",
     [](World&) { EXPECT_EQ(kvf_error_code(nullptr), KVF_OK); }},
    {"kvf_error_message",
     [](World&) { EXPECT_STREQ(kvf_error_message(nullptr), ""); }},
    {"kvf_error_free", [](World&) { kvf_error_free(nullptr); }},
    {"kvf_text_free", [](World&) { kvf_text_free(nullptr); }},
    {"kvf_code_name",
     [](World&) { EXPECT_STREQ(kvf_code_name(-77), "UNKNOWN"); }},
    {"kvf_version", [](World&) { EXPECT_STRNE(kvf_version(), ""); }},
    {"kvf_log_configure",
     [](World&) { kvf_log_configure(KVF_LOG_ERROR, nullptr, nullptr); }},
    {"kvf_backends",
     [](World&) {
       size_t count = 0;
       kvf_backend unsized{};
       EXPECT_EQ(CodeOf(kvf_backends(0, nullptr, 0, nullptr)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_backends(0, nullptr, 1, &count)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_backends(0, &unsized, 1, &count)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_backends(2, nullptr, 0, &count)), KVF_UNSUPPORTED);
       EXPECT_STREQ(kvferry::Backends(KVF_BACKENDS_NO_LOAD).at(0).name, "shm");
     }},
    {"kvf_queue_open",
     [](World&) {
       EXPECT_EQ(CodeOf(kvf_queue_open(nullptr)), KVF_INVALID_ARGUMENT);
       kvferry::Queue().Close();
     }},
    {"kvf_agent_open",
     [](World&) {
       kvf_agent agent{};
       EXPECT_EQ(CodeOf(kvf_agent_open(nullptr, 1, &agent)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_agent_open(&kShm, 1, nullptr)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_agent_open(&kShm, 1, &agent)), KVF_OK);
       EXPECT_EQ(CodeOf(kvf_agent_close(agent)), KVF_OK);
     }},
    {"kvf_transceiver_open",
     [](World& world) {
       kvf_transceiver node{};
       EXPECT_EQ(CodeOf(kvf_transceiver_open(nullptr, &kShm, 1, &node)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_transceiver_open(&world.cache, &kShm, 1, nullptr)),
                 KVF_INVALID_ARGUMENT);
       EXPECT_EQ(CodeOf(kvf_transceiver_open(&world.cache, &kShm, 1, &node)),
                 KVF_OK);
       EXPECT_EQ(CodeOf(kvf_transceiver_close(node)), KVF_OK);
     }},
    {"kvf_spans_from_addresses",
     [](World&) {
       EXPECT_EQ(CodeOf(kvf_spans_from_addresses(1, 0, 8, nullptr, nullptr, 1,
                                                 nullptr)),
                 KVF_INVALID_ARGUMENT);
     }},
    {"kvf_spans_from_address_table",
     [](World&) {
       EXPECT_EQ(CodeOf(kvf_spans_from_address_table(nullptr, 1, nullptr,
                                                     nullptr, 0, nullptr)),
                 KVF_INVALID_ARGUMENT);
     }},
    {"kvf_consensus",
     [](World&) {
       EXPECT_EQ(CodeOf(kvf_consensus(nullptr, 1, nullptr)),
                 KVF_INVALID_ARGUMENT);
     }},
};

kvf_code Call(const Function& function, World& world, uint64_t id,
              bool null = false) {
  Arguments arguments{world, id, null};
  return CodeOf(function.call(arguments));
}

kvf_code Free(Kind kind, World& world) {
  for (const Function& function : kFunctions) {
    if (function.kind == kind && function.nature == Function::kFrees)
      return Call(function, world, world.Id(kind));
  }
  return KVF_INTERNAL;
}

bool IsOp(Kind kind) {
  return kind == kSend || kind == kReceive || kind == kOffer;
}

TEST(Misuse, NoFunctionOfTheHeaderIsLeftOut) {
  std::set<std::string> declared, tried;
  std::ifstream header("transfer/api/kvferry.h");
  for (std::string line; std::getline(header, line);) {
    if (!line.starts_with("KVF_API")) continue;
    line.resize(line.find('('));
    declared.insert(line.substr(line.rfind(' ') + 1));
  }
  for (const Function& function : kFunctions) tried.insert(function.name);
  for (const auto& other : kOthers) tried.insert(other.first);
  EXPECT_EQ(tried, declared);
}

TEST(Misuse, NullClosedAndWrongHandlesAreErrors) {
  for (const Function& function : kFunctions) {
    SCOPED_TRACE(function.name);
    World world;
    const uint64_t id = world.Id(function.kind);
    for (const uint64_t wrong : {uint64_t{0}, UINT64_MAX, id ^ 0x10'0000'0000})
      EXPECT_EQ(Call(function, world, wrong), KVF_INVALID_HANDLE);
    for (const Kind kind :
         {kAgent, kRegion, kPeer, kGrant, kTransceiver, kQueue, kSend}) {
      if (kind == function.kind || (IsOp(kind) && IsOp(function.kind)))
        continue;
      EXPECT_EQ(Call(function, world, world.Id(kind)), KVF_INVALID_HANDLE)
          << kind;
    }
    if (function.nature == Function::kPointers) {
      EXPECT_EQ(Call(function, world, id, /*null=*/true), KVF_INVALID_ARGUMENT);
    }
    EXPECT_EQ(Call(function, world, id), KVF_OK);
    if (function.nature != Function::kFrees) {
      EXPECT_EQ(Free(function.kind, world), KVF_OK);
    }
    EXPECT_EQ(Call(function, world, id), KVF_INVALID_HANDLE);
  }
}

TEST(Misuse, ASendIsNotAReceive) {
  World world;
  const auto slice = KVF_INIT(kvf_slice);
  int32_t landed = 0;
  size_t count = 0;
  EXPECT_NE(CodeOf(kvf_offer_withdraw(world.send.handle())), KVF_OK);
  EXPECT_NE(
      CodeOf(kvf_send_deliveries(world.receive.handle(), nullptr, 0, &count)),
      KVF_OK);
  EXPECT_NE(CodeOf(kvf_send_slice(world.receive.handle(), &slice)), KVF_OK);
  EXPECT_NE(CodeOf(kvf_receive_wait_layer(world.send.handle(), 0, 0, &landed)),
            KVF_OK);
}

TEST(Misuse, AHandleMayBeFreedWhileThreadsUseIt) {
  for (const Function& function : kFunctions) {
    SCOPED_TRACE(function.name);
    World world;
    std::atomic<int> calls = 0, frees = 0;
    std::vector<std::jthread> threads;
    for (int t = 0; t < 3; ++t) {
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) {
          const kvf_code code = Call(function, world, world.Id(function.kind));
          EXPECT_THAT(code, AnyOf(KVF_OK, KVF_INVALID_HANDLE)) << function.name;
          frees += code == KVF_OK && function.nature == Function::kFrees;
          if (++calls == 30) frees += Free(function.kind, world) == KVF_OK;
        }
      });
    }
    threads.clear();
    EXPECT_EQ(frees, 1);
  }
}

// These ask the loop, which may have seen the closing by the time that it
// answers.
TEST(Misuse, ACallThatLosesToAClosingIsToldThatItsHandleIsStale) {
  for (const Function& function : kFunctions) {
    const std::string_view name = function.name;
    if (name != "kvf_grant_open" && name != "kvf_grant_bind") continue;
    for (int round = 0; round < 20; ++round) {
      World world;
      std::atomic<int> calls = 0;
      std::vector<std::jthread> threads(16);
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
          kvf_code code = KVF_OK;
          for (; code == KVF_OK; ++calls)
            code = Call(function, world, world.Id(function.kind));
          EXPECT_EQ(code, KVF_INVALID_HANDLE) << name;
        });
      }
      while (calls < std::ssize(threads)) std::this_thread::yield();
      EXPECT_EQ(Free(function.kind, world), KVF_OK);
    }
  }
}

TEST(Misuse, FunctionsWithoutAHandleTakeNullFromAnyThread) {
  World world;
  std::vector<std::jthread> threads;
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&] {
      for (const auto& other : kOthers) other.second(world);
    });
  }
}

}  // namespace
}  // namespace kvf::test
