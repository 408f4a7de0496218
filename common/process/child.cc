#include "common/process/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "common/process/clock.h"

namespace kvf::process {
namespace {

constexpr std::string_view kChildFlag = "--as-child";
constexpr int kParentFd = 3;

// Runs between fork and exec, so it must not allocate.
[[noreturn]] void BecomeChild(pid_t parent, int socket, char* const* argv) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent && dup2(socket, kParentFd) >= 0 &&
      fcntl(kParentFd, F_SETFD, 0) == 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execv("/proc/self/exe", argv);
  }
  _exit(127);
}

[[noreturn]] void ThrowErrno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

bool HasReached(pid_t pid, int states) {
  siginfo_t info{};
  return pid > 0 &&
         waitid(P_PID, pid, &info, states | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid != 0;
}

// Returns false if `limit` seconds pass first.
bool Await(pid_t pid, int states, double limit) {
  for (const double deadline = Now() + limit; !HasReached(pid, states);) {
    if (Now() > deadline) return false;
    AwaitInput({}, 0.001);
  }
  return true;
}

int KillAndWait(pid_t pid) {
  int status = 0;
  kill(pid, SIGKILL);
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

bool WasKilled(int status) {
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

std::string Name(pid_t pid) { return "(process " + std::to_string(pid) + ") "; }

std::string HowItEnded(int status) {
  if (!WIFSIGNALED(status))
    return "exited with status " + std::to_string(WEXITSTATUS(status));
  return "was killed by signal " + std::to_string(WTERMSIG(status)) +
         (WasKilled(status) ? ", perhaps for lack of memory" : "");
}

}  // namespace

Child::Child(std::string_view program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    ThrowErrno("cannot make a socket pair");
  }
  channel_.emplace(Descriptor(ends[0]));
  const Descriptor theirs(ends[1]);
  std::string flag(kChildFlag);
  std::string name(program);
  const std::array<char*, 4> argv = {program_invocation_name, flag.data(),
                                     name.data(), nullptr};
  // An inherited SIG_IGN would discard the exit status.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) ThrowErrno("cannot start a process");
  if (pid_ == 0) BecomeChild(parent, theirs.get(), argv.data());
}

Child::~Child() {
  if (pid_ > 0) KillAndWait(pid_);
}

void Child::Signal(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

bool Child::IsStopped() const { return HasReached(pid_, WSTOPPED); }

void Child::AwaitStop(double limit) const {
  if (pid_ > 0) Await(pid_, WSTOPPED | WEXITED, limit);
}

std::optional<std::string> Child::Reap(double limit) {
  if (pid_ <= 0) return std::nullopt;
  const pid_t pid = std::exchange(pid_, -1);
  const bool ended = Await(pid, WEXITED, limit);
  const int status = KillAndWait(pid);
  if (!ended) return Name(pid) + "did not exit, and was killed";
  if (status == 0) return std::nullopt;
  return Name(pid) + HowItEnded(status);
}

std::optional<std::string> Child::Kill() {
  if (pid_ <= 0) return std::nullopt;
  const pid_t pid = std::exchange(pid_, -1);
  const int status = KillAndWait(pid);
  if (WasKilled(status)) return std::nullopt;
  return Name(pid) + HowItEnded(status);
}

std::string_view ChildProgram(int argc, char** argv) {
  return argc == 3 && argv[1] == kChildFlag ? argv[2] : "";
}

Channel ChannelToParent() {
  // It would be listed as "exe".
  prctl(PR_SET_NAME, program_invocation_short_name);
  return Channel(Descriptor(kParentFd));
}

}  // namespace kvf::process
