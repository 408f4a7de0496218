// The rate at which a network backend streams one contiguous buffer into
// another, between two processes over loopback TCP. It is the ceiling for
// kvferry over that library: the plugin gives the same tuning, and adds only a
// table look-up to each 1 MiB message. There is no staging, copy, credit or
// plan.

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <optional>
#include <span>

#include "absl/strings/numbers.h"
#include "transfer/backends/loader.h"
#include "transfer/backends/mapping.h"
#include "transfer/base/time.h"

namespace kvf {
namespace {

constexpr size_t kMessageBytes = size_t{1} << 20;
// Too large for a cache. A longer stream goes round it.
constexpr size_t kMostSlots = 256;
// The clock starts with a window of messages under way.
constexpr size_t kLeastBytes = 64 * kMessageBytes;
constexpr size_t kSendWindow = 4;
// More than a socket holds, so that no message comes before its receive.
constexpr size_t kReceiveWindow = 256;
constexpr auto kLongestStall = std::chrono::seconds(30);

struct Arguments {
  std::string backend = "ucx";
  size_t messages = 1024;
  bool json = false;
};

std::optional<Arguments> Parse(std::span<char*> words) {
  Arguments arguments;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view flag = words[i];
    const bool has_value = i + 1 < words.size();
    size_t bytes = 0;
    if (flag == "--json") {
      arguments.json = true;
    } else if (flag == "--backend" && has_value) {
      arguments.backend = words[++i];
    } else if (flag == "--bytes" && has_value &&
               absl::SimpleAtoi(words[++i], &bytes) && bytes >= kLeastBytes) {
      arguments.messages = bytes / kMessageBytes;
    } else {
      return std::nullopt;
    }
  }
  return arguments;
}

// One process's end. A first pass over the buffer warms it up, and is not
// timed.
class Side {
 public:
  explicit Side(const Arguments& arguments)
      : slots_(std::min(arguments.messages, kMostSlots)),
        total_(slots_ + arguments.messages) {}

  absl::Status Open(const std::string& name) {
    memory_ = Map(slots_ * kMessageBytes);
    if (!memory_) return Error(KVF_RESOURCE_EXHAUSTED, "out of memory");
    madvise(memory_.get(), slots_ * kMessageBytes, MADV_HUGEPAGE);
    KVF_ASSIGN_OR_RETURN(backend_, OpenBackend(name, {}));
    if (backend_->traits().shares_staging)
      return Invalid(name, " shares staging, and so has no stream to measure");
    KVF_ASSIGN_OR_RETURN(
        registration_,
        backend_->Register(memory_.get(), slots_ * kMessageBytes));
    return absl::OkStatus();
  }

  absl::Status Send(int socket) {
    std::iota(words().begin(), words().end(), uint64_t{1});
    std::array<char, 4096> address{};
    const ssize_t length = read(socket, address.data(), address.size());
    if (length <= 0) return Error(KVF_PEER_LOST, "the receiver did not start");
    KVF_ASSIGN_OR_RETURN(
        const EndpointId endpoint,
        backend_->Connect({address.data(), static_cast<size_t>(length)}));
    while (completed_ < total_) {
      KVF_RETURN_IF_ERROR(Advance(kSendWindow, [&](uint64_t id) {
        return backend_->Send(endpoint, id, Slot(id), id);
      }));
    }
    // Neither side closes its backend before the other has finished.
    shutdown(socket, SHUT_WR);
    return read(socket, address.data(), 1) == 0
               ? absl::OkStatus()
               : Error(KVF_PEER_LOST, "lost the receiver");
  }

  // Returns the seconds that the timed messages took.
  absl::StatusOr<double> Receive(int socket) {
    const auto post = [&](uint64_t id) {
      return backend_->Receive(id, Slot(id), id);
    };
    KVF_RETURN_IF_ERROR(Advance(kReceiveWindow, post));
    const std::string address = backend_->address();
    if (send(socket, address.data(), address.size(), MSG_NOSIGNAL) < 0)
      return Error(KVF_PEER_LOST, "the sender did not start");
    while (completed_ < slots_)
      KVF_RETURN_IF_ERROR(Advance(kReceiveWindow, post));
    const Time start = Clock::now();
    while (completed_ < total_)
      KVF_RETURN_IF_ERROR(Advance(kReceiveWindow, post));
    const double seconds = ToSeconds(Clock::now() - start);
    for (char end = 0; recv(socket, &end, 1, MSG_DONTWAIT) < 0;)
      KVF_RETURN_IF_ERROR(Advance(0, post));
    uint64_t expected = 0;
    if (!std::ranges::all_of(
            words(), [&](uint64_t word) { return word == ++expected; })) {
      return Error(KVF_CORRUPTED, "the bytes received differ from those sent");
    }
    return seconds;
  }

 private:
  std::span<uint64_t> words() const {
    return {reinterpret_cast<uint64_t*>(memory_.get()),
            slots_ * kMessageBytes / sizeof(uint64_t)};
  }
  BackendBuffer Slot(uint64_t id) const {
    return {registration_, memory_.get() + ((id - 1) % slots_ * kMessageBytes),
            kMessageBytes};
  }

  // Posts ops until `window` are in flight, and counts those that complete.
  template <typename Post>
  absl::Status Advance(size_t window, const Post& post) {
    for (; posted_ < std::min(total_, completed_ + window); ++posted_) {
      KVF_ASSIGN_OR_RETURN(const bool taken, post(posted_ + 1));
      if (!taken) break;
    }
    events_.clear();
    if (backend_->Progress(events_)) {
      last_moved_ = Clock::now();
    } else {
      sched_yield();  // The other side may be on the same core.
    }
    for (const BackendEvent& event : events_) KVF_RETURN_IF_ERROR(event.status);
    completed_ += events_.size();
    return Clock::now() - last_moved_ < kLongestStall
               ? absl::OkStatus()
               : Error(KVF_DEADLINE_EXCEEDED, "the stream stalled");
  }

  const size_t slots_;
  const size_t total_;
  Mapping memory_;
  std::unique_ptr<Backend> backend_;
  MemoryId registration_ = 0;
  std::vector<BackendEvent> events_;
  size_t posted_ = 0;
  size_t completed_ = 0;
  Time last_moved_ = Clock::now();
};

int Fail(const absl::Status& status) {
  std::fprintf(stderr, "raw_stream: %s\n",
               std::string(status.message()).c_str());
  return 1;
}

int RunSender(const Arguments& arguments, int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Side side(arguments);
  absl::Status status = side.Open(arguments.backend);
  if (status.ok()) status = side.Send(socket);
  return status.ok() ? 0 : Fail(status);
}

absl::StatusOr<double> RunReceiver(const Arguments& arguments,
                                   UniqueFd socket) {
  Side side(arguments);
  KVF_RETURN_IF_ERROR(side.Open(arguments.backend));
  return side.Receive(socket.get());
}

int Run(const Arguments& arguments) {
  // In the build tree, the plugins are gathered in one folder.
  std::error_code ignored;
  const std::filesystem::path built =
      std::filesystem::read_symlink("/proc/self/exe", ignored)
          .parent_path()
          .parent_path();
  setenv("KVFERRY_PLUGIN_PATH", (built / "transfer/backends").c_str(),
         /*replace=*/0);

  std::array<int, 2> ends{};
  const pid_t sender =
      socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0 ? fork() : -1;
  if (sender < 0)
    return Fail(Error(KVF_RESOURCE_EXHAUSTED, "cannot start the sender"));
  close(ends[sender == 0 ? 0 : 1]);
  if (sender == 0) return RunSender(arguments, ends[1]);

  const absl::StatusOr<double> seconds =
      RunReceiver(arguments, UniqueFd(ends[0]));
  if (!seconds.ok()) kill(sender, SIGKILL);
  waitpid(sender, nullptr, 0);
  if (!seconds.ok()) return Fail(seconds.status());
  const size_t bytes = arguments.messages * kMessageBytes;
  const double rate = static_cast<double>(bytes) / *seconds / 1e9;
  if (arguments.json) {
    std::printf("{\"backend\": \"%s\", \"bytes\": %zu, \"gb_per_s\": %.3f}\n",
                arguments.backend.c_str(), bytes, rate);
  } else {
    std::printf("%s streamed %zu bytes at %.2f GB/s\n",
                arguments.backend.c_str(), bytes, rate);
  }
  return 0;
}

}  // namespace
}  // namespace kvf

int main(int argc, char** argv) {
  if (const auto arguments = kvf::Parse({argv, static_cast<size_t>(argc)}))
    return kvf::Run(*arguments);
  std::fputs(
      "usage: raw_stream [--backend NAME] [--bytes N] [--json]\nN is at "
      "least 1048576.\n",
      stderr);
  return 2;
}
