#ifndef KVFERRY_TRANSFER_BACKENDS_TESTING_FIXTURE_H_
#define KVFERRY_TRANSFER_BACKENDS_TESTING_FIXTURE_H_

#include <fcntl.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <string>

#include "transfer/backends/testing/node.h"

namespace kvf::testing {

inline std::string Pattern(size_t size, unsigned seed = 1) {
  // Its length is prime, so that a shifted or repeated fragment shows.
  std::string block(std::min<size_t>(size, 8191), '\0');
  std::ranges::generate(block, std::minstd_rand(seed));
  std::string bytes;
  while (bytes.size() < size) bytes.append(block, 0, size - bytes.size());
  return bytes;
}

inline std::string_view Contents(BackendBuffer buffer) {
  return {reinterpret_cast<char*>(buffer.data), buffer.length};
}

inline size_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                       {});
}

inline UniqueFd SealedMemory(size_t size) {
  UniqueFd memfd(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  EXPECT_EQ(ftruncate(memfd.get(), static_cast<off_t>(size)), 0);
  EXPECT_EQ(fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  return memfd;
}

// Whether a message gets from one node to the other.
inline bool Carries(Node& from, EndpointId endpoint, Node& to,
                    const std::string& text = "hello") {
  const OpId op = from.Say(endpoint, text);
  const bool ended = DriveUntil({&from, &to}, [&] {
    return from.completed.contains(op) &&
           std::ranges::count(to.messages, text) > 0;
  });
  std::erase(to.messages, text);
  return ended && from.completed[op].status.ok();
}

// Two nodes of one backend, with an endpoint each way.
class Pair {
 public:
  // A posted receive at b, and where a writes to fill it.
  struct Credit {
    uint64_t tag;
    BackendBuffer destination;
    OpId receive;
    BackendBuffer source;
  };

  explicit Pair(const std::string& backend, const BackendConfig& config = {})
      : a(backend, config), b(backend, config) {}

  // The sender has room for `size` bytes, and the receive for `accepted`.
  Credit PostData(uint64_t tag, size_t size, size_t accepted = SIZE_MAX) {
    Credit credit = {tag};
    if (a->traits().shares_staging) {
      UniqueFd memfd = SealedMemory(size);
      std::byte* data = b.Keep(size, memfd.get());
      const MemoryId memory =
          Must(b->Share(to_a, data, size, std::move(memfd)));
      EXPECT_TRUE(Carries(b, to_a, a));
      credit.destination = {memory, data, size};
      credit.source = {
          memory, a.Keep(size, Must(a->TakePeerMemory(to_b, memory)).get()),
          size};
    } else {
      credit.destination = b.Allocate(size);
      credit.source = a.Allocate(size);
    }
    credit.destination.length = std::min(size, accepted);
    credit.receive = b.Receive(tag, credit.destination);
    return credit;
  }

  OpId SendData(const Credit& credit, std::string_view bytes) {
    bytes.copy(reinterpret_cast<char*>(credit.source.data), bytes.size());
    if (!a->traits().shares_staging)
      return a.Send(to_b, credit.tag,
                    {credit.source.memory, credit.source.data, bytes.size()});
    const OpId op = a.NewOp();
    EXPECT_TRUE(Must(a->SendInPlace(to_b, credit.tag, credit.source.memory,
                                    bytes.size(), op)));
    return op;
  }

  // The op's code, or KVF_DEADLINE_EXCEEDED.
  kvf_code Await(Node& node, OpId op) {
    return DriveUntil({&a, &b}, [&] { return node.completed.contains(op); })
               ? CodeOf(node.completed[op].status)
               : KVF_DEADLINE_EXCEEDED;
  }

  bool CarriesData(uint64_t tag, size_t size) {
    const Credit credit = PostData(tag, size);
    const std::string bytes = Pattern(size, tag);
    const OpId send = SendData(credit, bytes);
    return Await(b, credit.receive) == KVF_OK && Await(a, send) == KVF_OK &&
           b.completed[credit.receive].length == size &&
           Contents(credit.destination) == bytes;
  }

  Node a;
  Node b;
  EndpointId to_b = a.Connect(b->address());
  EndpointId to_a = b.Connect(a->address());
};

// What every backend must do, and what only those between hosts must.
class BackendTest : public ::testing::TestWithParam<std::string> {};
class NetworkTest : public BackendTest {};

}  // namespace kvf::testing

#endif  // KVFERRY_TRANSFER_BACKENDS_TESTING_FIXTURE_H_
