#ifndef KVFERRY_COMMON_PROCESS_DESCRIPTOR_H_
#define KVFERRY_COMMON_PROCESS_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace kvf::process {

class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

}  // namespace kvf::process

#endif  // KVFERRY_COMMON_PROCESS_DESCRIPTOR_H_
