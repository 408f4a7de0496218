#ifndef KVFERRY_TESTING_FAULTS_PROXY_H_
#define KVFERRY_TESTING_FAULTS_PROXY_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "transfer/base/unique_fd.h"

namespace kvf::test {

// Stands between a transceiver and its peers, on loopback. Give `address()` as
// the transceiver's `advertise`, and `inner_address()` as its `listen`.
class Proxy {
 public:
  struct Manner {
    bool records = false;
    uint64_t bytes_per_second = 0;  // Of each connection, each way, if not 0.
    // It changes the byte at this position, if not 0, in each direction.
    uint64_t damages = 0;
  };

  Proxy() : Proxy(Manner()) {}
  explicit Proxy(Manner manner);

  const std::string& address() const { return address_; }
  const std::string& inner_address() const { return inner_address_; }
  // Connections stay open, and nothing crosses them.
  void Stall() { stalled_ = true; }
  void Resume() { stalled_ = false; }
  // Closes every connection, and loses what they held.
  void Cut();
  // What has crossed: one entry for each direction of each connection.
  std::vector<std::string> Recordings() const;

 private:
  struct Way;

  void Serve(const std::stop_token& stop);
  bool Forward(Way& way, const UniqueFd& to);

  const Manner manner_;
  UniqueFd listener_;
  UniqueFd inner_reservation_;
  std::string address_;
  std::string inner_address_;
  std::atomic<bool> stalled_ = false;
  std::atomic<bool> cutting_ = false;
  mutable std::mutex mutex_;
  std::vector<std::string> recordings_;
  std::jthread thread_;
};

// A TCP connection to "127.0.0.1:PORT", invalid if it is refused.
UniqueFd Dial(const std::string& address);

}  // namespace kvf::test

#endif  // KVFERRY_TESTING_FAULTS_PROXY_H_
