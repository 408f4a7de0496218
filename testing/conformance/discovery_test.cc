// Which backends the library finds, and what it says about them.

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "gmock/gmock.h"
#include "testing/harness/test.h"

namespace kvf::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

kvf_backend Listed(std::string_view name, uint32_t flags = 0) {
  for (const kvf_backend& backend : kvferry::Backends(flags)) {
    if (backend.name == name) return backend;
  }
  throw std::runtime_error(std::string(name) + " is not listed");
}

std::string MappedFiles() {
  return (std::stringstream() << std::ifstream("/proc/self/maps").rdbuf())
      .str();
}

auto Opening(const kvferry::Options& options) {
  return [options] { kvferry::Agent(options).Close(); };
}

TEST(InstalledBackends, KeepTheReleasedOrderOfAuto) {
  const Words released = {"shm", "ucx", "ofi"};
  Words names = kvferry::BackendNames();
  EXPECT_THAT(names, Not(Contains("cuda")));
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(released, name) == 0;
  });
  EXPECT_EQ(names, released);
}

TEST(InstalledBackends, AllLoadAndNameTheirLibraries) {
  for (const std::string& name : kvferry::BackendNames()) {
    const kvf_backend backend = Listed(name);
    EXPECT_EQ(backend.code, KVF_OK) << backend.message;
    EXPECT_TRUE(backend.loaded) << name;
    EXPECT_STRNE(backend.summary, "");
    EXPECT_THAT(backend.plugin_path, HasSubstr("/libkvferry_" + name + ".so"));
    EXPECT_EQ(*backend.library_version != '\0', *backend.library != '\0');
  }
  EXPECT_THAT(Listed("ucx").library_version, StartsWith("1."));
  EXPECT_THAT(Listed("ucx").library_path, HasSubstr("/libucp.so"));
}

TEST(InstalledBackends, LoadOnlyWhenAskedFor) {
  Process child;
  const auto loaded = [] {
    std::string names;
    for (const kvf_backend& backend : kvferry::Backends(KVF_BACKENDS_NO_LOAD))
      names += backend.loaded != 0 ? backend.name : "";
    return names;
  };
  EXPECT_EQ(child.Run(loaded), "");
  child.Run([] { Opening({{"backend", "shm"}})(); });
  EXPECT_EQ(child.Run(loaded), "shm");
  EXPECT_THAT(child.Run([] { return MappedFiles(); }),
              AllOf(HasSubstr("libkvferry_shm.so"), Not(HasSubstr("libucp")),
                    Not(HasSubstr("libfabric"))));
}

TEST(InstalledBackends, AreListedAtTheCallersStrideAndUpToItsCapacity) {
  struct Later {
    kvf_backend known;
    uint64_t added = 7;
  };
  std::array<Later, 3> list{{{{.size = sizeof(Later)}}}};
  size_t count = 0;
  kvferry::Check(kvf_backends(KVF_BACKENDS_NO_LOAD, &list[0].known, 2, &count));
  const Words names = kvferry::BackendNames();
  EXPECT_EQ(count, names.size());
  EXPECT_EQ(list[1].known.name, names.at(1));
  EXPECT_EQ(list[1].added, 0U);
  EXPECT_EQ(list[2].known.name, nullptr);
}

TEST(InstalledBackends, AreNamedToWhoeverMisspellsOne) {
  for (const std::string list : {"shm,ucz", "cuda", "auto,shm", "../shm"}) {
    EXPECT_TRUE(Refused(Opening({{"backend", list}}), KVF_INVALID_ARGUMENT,
                        {"backend='" + list + "'", "a list of shm, "}));
  }
}

TEST(InstalledBackends, AreNotTakenForAbsentWhenDescriptorsRunOut) {
  const auto code_of_listing = [](bool starved) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit lowered = {starved ? 0 : limit.rlim_cur, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &lowered);
    size_t count = 0;
    kvf_error* error = kvf_backends(0, nullptr, 0, &count);
    setrlimit(RLIMIT_NOFILE, &limit);
    const kvf_code code = kvf_error_code(error);
    kvf_error_free(error);
    return code;
  };
  Process child;
  EXPECT_EQ(child.Run(code_of_listing, true), KVF_RESOURCE_EXHAUSTED);
  EXPECT_EQ(child.Run(code_of_listing, false), KVF_OK);
}

// A backend that was not built with the library, in a folder of its own.
class AddedBackend : public ::testing::Test {
 protected:
  AddedBackend() {
    std::filesystem::create_directory(folder_);
    setenv("KVFERRY_PLUGIN_PATH", ("/absent:" + folder_).c_str(), 1);
    Describe();
  }
  ~AddedBackend() override {
    unsetenv("KVFERRY_PLUGIN_PATH");
    std::filesystem::remove_all(folder_);
  }

  // A later line outranks an earlier one.
  void Describe(const std::string& more = "") const {
    std::ofstream(folder_ + "/libkvferry_pigeon.backend") << R"(
        # A comment.
        summary = By wing
        preference = 1000
        reaches_other_hosts = false
        can_use_rdma = false
        remedy = build a loft
        of_a_later_release = 1
        )" << more;
  }
  // Any working plugin will do: the library knows it only by its new name.
  void Install() const {
    std::filesystem::copy_file(Listed("shm", KVF_BACKENDS_NO_LOAD).plugin_path,
                               plugin_);
  }
  static std::string TransportOfAWrite(const kvferry::Options& options) {
    Agent sender(kMiB, options), receiver(kMiB, options);
    const Write write = {Span(0, 300'000), Span(64, 300'000)};
    EXPECT_TRUE(Lands(sender, receiver, write));
    return sender.Start(receiver, write).Wait().transport;
  }

  const std::string folder_ =
      ::testing::TempDir() +
      ::testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string plugin_ = folder_ + "/libkvferry_pigeon.so";
};

TEST_F(AddedBackend, IsListedAndCarriesWrites) {
  Install();
  const kvf_backend pigeon = Listed("pigeon");
  EXPECT_STREQ(pigeon.summary, "By wing");
  EXPECT_TRUE(pigeon.loaded) << pigeon.message;
  EXPECT_EQ(pigeon.plugin_path, plugin_);
  EXPECT_THAT(MappedFiles(), HasSubstr("libkvferry_pigeon.so"));
  EXPECT_THAT(TransportOfAWrite({{"backend", "pigeon"}}), StartsWith("pigeon"));
}

TEST_F(AddedBackend, TakesThePlaceInAutoThatItAsksFor) {
  Install();
  EXPECT_EQ(kvferry::BackendNames().front(), "pigeon");
  EXPECT_THAT(TransportOfAWrite({}), StartsWith("pigeon"));
  Describe("preference = -1");
  EXPECT_EQ(kvferry::BackendNames().back(), "pigeon");
  EXPECT_EQ(TransportOfAWrite({}), "shm");
}

TEST_F(AddedBackend, GivesItsRemedyIfItsPluginIsMissingOrDoesNotLoad) {
  const auto open = Opening({{"backend", "pigeon"}});
  EXPECT_EQ(Listed("pigeon", KVF_BACKENDS_NO_LOAD).code, KVF_UNSUPPORTED);
  EXPECT_TRUE(Refused(open, KVF_UNSUPPORTED, {"is not in", "build a loft"}));

  std::ofstream(plugin_) << "not a library";
  const kvf_backend pigeon = Listed("pigeon");
  EXPECT_FALSE(pigeon.loaded);
  EXPECT_EQ(pigeon.code, KVF_UNSUPPORTED);
  EXPECT_THAT(pigeon.message,
              AllOf(HasSubstr("cannot load"), HasSubstr("build a loft")));
  EXPECT_TRUE(Refused(open, KVF_UNSUPPORTED, {"cannot load", "build a loft"}));
  EXPECT_NO_THROW(Opening({})());
}

TEST_F(AddedBackend, WithAFaultyDescriptionSaysWhyAndHarmsNoOther) {
  Install();
  for (const auto& [line, words] :
       {std::pair<std::string, std::string>("preference = high", "'high'"),
        {"summary =", "summary must be a line of text, and is missing"},
        {"can_use_rdma = maybe", "true or false"},
        {"no equals sign", "key = value"},
        {std::string(70'000, '#'), "limit of 65536 bytes"}}) {
    Describe(line);
    EXPECT_THAT(Listed("pigeon").message, HasSubstr(words));
    EXPECT_TRUE(Refused(Opening({{"backend", "pigeon"}}), KVF_UNSUPPORTED,
                        {"libkvferry_pigeon.backend", words}));
  }
  EXPECT_EQ(TransportOfAWrite({}), "shm");
}

TEST_F(AddedBackend, OutranksTheBuiltDescriptionOfItsName) {
  std::filesystem::rename(folder_ + "/libkvferry_pigeon.backend",
                          folder_ + "/libkvferry_ucx.backend");
  const kvf_backend first = kvferry::Backends(KVF_BACKENDS_NO_LOAD).at(0);
  EXPECT_STREQ(first.name, "ucx");
  EXPECT_STREQ(first.summary, "By wing");
  EXPECT_EQ(std::ranges::count(kvferry::BackendNames(), "ucx"), 1);
}

TEST_F(AddedBackend, CannotMeetRequireRdmaWithoutRdma) {
  Install();
  const auto open =
      Opening({{"backend", "pigeon,shm"}, {"require_rdma", "on"}});
  EXPECT_TRUE(Refused(open, KVF_UNSUPPORTED, {"no backend has RDMA"}));
  Describe("reaches_other_hosts = true");
  EXPECT_TRUE(Refused(open, KVF_UNSUPPORTED, {"pigeon", "it has no RDMA"}));
  Describe("reaches_other_hosts = true\ncan_use_rdma = true");
  EXPECT_NO_THROW(open());
}

}  // namespace
}  // namespace kvf::test
