// Read-only memory may be a source, and is refused as a destination.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvferry.hpp"

namespace kvf::test {
namespace {

const auto kPage = static_cast<uint64_t>(getpagesize());
constexpr int64_t kPages = 4;
constexpr int64_t kLastBlock = kPages - 1;

kvferry::Options Shm() { return {{"backend", "shm"}}; }

auto IsRefused() {
  return testing::Throws<kvferry::Error>(testing::AllOf(
      testing::Property(&kvferry::Error::code, KVF_INVALID_ARGUMENT),
      testing::Property(&kvferry::Error::what,
                        testing::HasSubstr("read-only"))));
}

// Untouched pages, which are also a cache with a block in each.
struct Pages {
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(data, size); }

  char* last() const { return data + size - kPage; }
  void ProtectLast(int protection) const {
    ASSERT_EQ(mprotect(last(), kPage, protection), 0);
  }
  bool Untouched() const {
    std::vector<unsigned char> resident(kPages, 1);
    mincore(data, size, resident.data());
    return std::ranges::count(resident, 0) == kPages;
  }

  const uint64_t size = kPages * kPage;
  char* const data =
      static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const int64_t extents[3] = {kPages, 1, static_cast<int64_t>(kPage)};
  const kvf_tensor tensor{sizeof tensor,     data, 0,
                          "block token dim", 3,    extents};
  const kvf_group group{sizeof group, nullptr, "uint8", 1, &tensor, 1};
  const kvf_cache cache{sizeof cache, &group, 1};
};

TEST(ReadOnlyMemory, CannotBeGrantedThoughTheRestOfItsRegionCan) {
  const Pages pages;
  pages.ProtectLast(PROT_READ);
  kvferry::Agent agent(Shm());
  const kvferry::Region region = agent.Register(pages.data, pages.size);
  const auto grant = [&](uint64_t offset, uint64_t length) {
    const kvf_span span{region.id(), offset, length};
    return agent.OpenGrant({&span, 1});
  };
  EXPECT_NO_THROW(grant(0, pages.size - kPage));
  EXPECT_THAT([&] { grant(0, pages.size - kPage + 1); }, IsRefused());
  EXPECT_THAT([&] { grant(pages.size - 1, 1); }, IsRefused());
  pages.ProtectLast(PROT_READ | PROT_WRITE);
  EXPECT_NO_THROW(grant(0, pages.size));
  EXPECT_TRUE(pages.Untouched());
}

TEST(ReadOnlyMemory, IsReadFromButNotInto) {
  const Pages pages;
  *pages.last() = 'k';
  pages.ProtectLast(PROT_READ);
  kvferry::Agent owner(Shm()), reader(Shm());
  const kvferry::Region theirs = owner.Register(pages.data, pages.size);
  const kvferry::Region ours = reader.Register(pages.data, pages.size);
  const kvf_span remote{theirs.id(), pages.size - kPage, 1};
  const kvferry::Grant grant =
      owner.OpenGrantFor(KVF_ACCESS_READ, {&remote, 1});
  const kvferry::Peer peer = reader.AddPeer(owner.Info());
  const auto read = [&](uint64_t offset) {
    const kvf_span local{ours.id(), offset, 1};
    return peer.Read(grant.token(), {&remote, 1}, {&local, 1}).Wait();
  };
  EXPECT_THAT([&] { read(pages.size - 1); }, IsRefused());
  EXPECT_EQ(read(0).message, "");
  EXPECT_EQ(*pages.data, 'k');
}

TEST(ReadOnlyMemory, IsNotTakenForWritableWhileNoDescriptorIsFree) {
  const Pages pages;
  pages.ProtectLast(PROT_READ);
  kvferry::Agent agent(Shm());
  const kvferry::Region region = agent.Register(pages.data, pages.size);
  const kvf_span span{region.id(), 0, pages.size};
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  const auto grant = [&] { return agent.OpenGrant({&span, 1}); };
  EXPECT_THROW(grant(), kvferry::Error);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_THAT(grant, IsRefused());
}

TEST(ReadOnlyMemory, InACacheIsSentButTakesNoReceiveUntilItIsWritable) {
  const Pages source;
  const Pages destination;
  std::memset(source.last(), 'k', kPage);
  source.ProtectLast(PROT_READ);
  destination.ProtectLast(PROT_READ);
  kvferry::Transceiver sender(source.cache, Shm());
  kvferry::Transceiver receiver(destination.cache, Shm());
  const kvferry::Op send = sender.Send("r", {&kLastBlock, 1}, 1);
  const auto receive = [&] {
    return receiver.Receive("r", {sender.Address()}, {&kLastBlock, 1}, 1)
        .Wait();
  };
  EXPECT_THAT(receive, IsRefused());
  EXPECT_TRUE(destination.Untouched());

  destination.ProtectLast(PROT_READ | PROT_WRITE);
  EXPECT_EQ(receive().message, "");
  EXPECT_EQ(std::string(destination.last(), kPage), std::string(kPage, 'k'));
}

}  // namespace
}  // namespace kvf::test
