// Child processes that a test drives, freezes and kills:
//
//   Process child;
//   pid_t pid = child.Run([] { return getpid(); });
//
// A child is this same binary, executed afresh, so it can run any of its code.
#ifndef KVFERRY_TESTING_HARNESS_PROCESS_H_
#define KVFERRY_TESTING_HARNESS_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "common/process/archive.h"
#include "common/process/child.h"
#include "kvferry.hpp"

namespace kvf::test {

// Create it on the main thread: the kernel kills it when that thread ends.
class Process {
 public:
  Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Fails the test unless the child exits cleanly, or died only by Kill.
  ~Process();

  // Calls a lambda without captures in the child, and throws what it throws.
  // Throws too if the child dies or hangs. common/process/archive.h says which
  // types the arguments and the result may have.
  template <typename Function, typename... Args>
  auto Run(Function /*function*/, Args... args) {
    static_assert(std::is_empty_v<Function>, "pass values as arguments");
    using Return = std::invoke_result_t<Function, Args...>;
    const Thunk thunk = [](std::string_view request) -> std::string {
      auto decoded = process::Decode<std::tuple<Args...>>(request);
      if constexpr (std::is_void_v<Return>) {
        std::apply(Function{}, std::move(decoded));
        return "";
      } else {
        return process::Encode(std::apply(Function{}, std::move(decoded)));
      }
    };
    const std::string reply =
        Call(thunk, process::Encode(std::tuple<Args...>(std::move(args)...)));
    if constexpr (!std::is_void_v<Return>) {
      return process::Decode<Return>(reply);
    }
  }

  // Each has taken effect on return.
  void Freeze();
  void Resume();
  void Kill();

  // How many threads ("task") or descriptors ("fd") it has.
  int64_t Count(const std::string& what) const;
  // The bytes of a field of /proc/PID/status, such as "VmRSS".
  uint64_t Memory(const std::string& field) const;

  pid_t pid() const { return pid_; }
  bool alive() const { return child_.pid() > 0; }

  // If this process is such a child, serves its parent and returns true.
  static bool ServeIfChild(int argc, char** argv);

 private:
  using Thunk = std::string (*)(std::string_view);

  std::string Call(Thunk thunk, std::string request);

  process::Child child_;
  const pid_t pid_ = child_.pid();
};

void ReportFailure(const std::string& message);

// Owns an object that lives in a child.
template <typename T>
class Remote {
 public:
  template <typename... Args>
  explicit Remote(std::shared_ptr<Process> process, Args... args)
      : process_(std::move(process)),
        object_(process_->Run([](Args... a) { return new T(std::move(a)...); },
                              std::move(args)...)) {}
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote() {
    if (!process_->alive()) return;
    try {
      process_->Resume();
      process_->Run([](T* object) { delete object; }, object_);
    } catch (const std::exception& error) {
      ReportFailure(error.what());
    }
  }

  // Like Process::Run, with the object as the first argument.
  template <typename Function, typename... Args>
  auto Run(Function /*function*/, Args... args) const {
    return process_->Run(
        [](T* object, Args... a) {
          return Function{}(*object, std::move(a)...);
        },
        object_, std::move(args)...);
  }

  Process& process() const { return *process_; }

 private:
  std::shared_ptr<Process> process_;
  T* object_;
};

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_HARNESS_PROCESS_H_
