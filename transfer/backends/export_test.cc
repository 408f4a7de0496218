// What becomes of an exception inside a plugin.
#include "transfer/backends/export.h"

#include <gtest/gtest.h>

#include <new>
#include <utility>

#include "transfer/backends/table.h"

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" const kvf::table::Functions* kvferry_backend_table();

namespace kvf {
namespace {

bool out_of_heap = false;

void Allocate() {
  if (out_of_heap) throw std::bad_alloc();
}

// It completes each send at the next Progress, and then allocates.
class FakeBackend final : public Backend {
 public:
  BackendTraits traits() const override { return {}; }
  std::string address() const override { return "fake"; }
  bool Reaches(std::string_view /*address*/) const override { return true; }
  absl::StatusOr<EndpointId> Connect(std::string_view /*address*/) override {
    Allocate();
    return ++last_endpoint_;
  }
  void Disconnect(EndpointId /*endpoint*/) override {}
  std::string Transport(EndpointId /*endpoint*/) override { return "fake"; }
  absl::StatusOr<MemoryId> Register(std::byte* /*data*/,
                                    size_t /*length*/) override {
    return 1;
  }
  void Deregister(MemoryId /*memory*/) override {}
  absl::StatusOr<bool> Send(EndpointId /*endpoint*/, uint64_t /*tag*/,
                            BackendBuffer /*buffer*/, OpId op) override {
    sent_.push_back(op);
    return true;
  }
  absl::StatusOr<bool> Receive(uint64_t /*tag*/, BackendBuffer /*buffer*/,
                               OpId /*op*/) override {
    return true;
  }
  void CancelReceive(OpId /*op*/) override {}
  bool Progress(std::vector<BackendEvent>& events) override {
    for (const OpId op : std::exchange(sent_, {})) events.push_back({.id = op});
    Allocate();
    return false;
  }
  int wait_fd() const override { return -1; }
  bool PrepareToSleep() override { return true; }

 private:
  EndpointId last_endpoint_ = 0;
  std::vector<OpId> sent_;
};

class ExportTest : public testing::Test {
 protected:
  ~ExportTest() override {
    out_of_heap = false;
    functions_.close(instance_);
  }

  EndpointId Connect() {
    return functions_.connect(instance_, {}, {}, &failure_);
  }
  table::Events Progress() {
    table::Events events{};
    functions_.progress(instance_, &events);
    return events;
  }

  const table::Functions& functions_ = *kvferry_backend_table();
  const table::Config config_{};
  table::Description description_{};
  table::Failure failure_{};
  table::Instance* instance_ =
      functions_.open(&config_, &description_, &failure_);
};

TEST_F(ExportTest, ACallWithoutHeapNamesTheLimit) {
  out_of_heap = true;
  EXPECT_EQ(Connect(), 0);
  EXPECT_EQ(failure_.code, KVF_RESOURCE_EXHAUSTED);
  EXPECT_NE(std::string(failure_.message).find("ulimit -v"), std::string::npos);
}

TEST_F(ExportTest, ProgressWithoutHeapKeepsItsEventsAndFailsTheOpenEndpoints) {
  constexpr OpId kOp = 77;
  const EndpointId open = Connect();
  functions_.disconnect(instance_, Connect());
  ASSERT_TRUE(functions_.send(instance_, open, 1, {}, kOp, &failure_));
  out_of_heap = true;
  EXPECT_EQ(Progress().size, 0);
  EXPECT_FALSE(functions_.prepare_to_sleep(instance_));

  out_of_heap = false;
  const table::Events events = Progress();
  ASSERT_EQ(events.size, 2);
  EXPECT_EQ(events.data[0].id, kOp);
  EXPECT_EQ(events.data[0].code, KVF_OK);
  EXPECT_EQ(BackendEvent::Kind{events.data[1].kind},
            BackendEvent::Kind::kEndpointFailed);
  EXPECT_EQ(events.data[1].id, open);
  EXPECT_EQ(events.data[1].code, KVF_RESOURCE_EXHAUSTED);
  EXPECT_EQ(Progress().size, 0);
  EXPECT_TRUE(functions_.prepare_to_sleep(instance_));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenThisBackend(
    const BackendConfig& /*config*/) {
  return std::make_unique<FakeBackend>();
}

}  // namespace kvf
