#ifndef KVFERRY_COMMON_PROCESS_CHILD_H_
#define KVFERRY_COMMON_PROCESS_CHILD_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/process/channel.h"

namespace kvf::process {

// This executable, run again as one of its inner programs. The child is killed
// when this object goes, or the thread that made it, however that ends. Its
// standard output is joined to standard error, as UCX logs there.
class Child {
 public:
  explicit Child(std::string_view program);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  Channel& channel() { return *channel_; }
  // Negative once it has been reaped or killed.
  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  bool IsStopped() const;
  // Waits for the child to stop or end, for at most `limit` seconds.
  void AwaitStop(double limit) const;

  // Waits for the child to end, and kills it after `limit` seconds. Says how it
  // ended, as in "exited with status 1", unless that was with success.
  std::optional<std::string> Reap(double limit);
  // Ends the child now. Says how it ended, if that was not by being killed.
  std::optional<std::string> Kill();

 private:
  pid_t pid_ = -1;
  std::optional<Channel> channel_;
};

// In a child, the name of its program. Empty in any other process.
std::string_view ChildProgram(int argc, char** argv);
// In a child, once.
Channel ChannelToParent();

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_CHILD_H_
