#ifndef KVFERRY_CLI_CHAOS_NETWORK_H_
#define KVFERRY_CLI_CHAOS_NETWORK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "cli/process/child.h"

namespace kvf::cli {

// Where the workers of `chaos` live, and the links among them that may be cut.
class Network {
 public:
  struct Place {
    std::string address;
    std::string devices;
    std::string network_namespace;   // A path, or empty for the command's own.
    std::vector<std::string> links;  // Whose cutting would touch it.
  };

  // On this host, at `hosts` in turn: each is ADDRESS or ADDRESS=DEVICES.
  // `links` are interfaces of this host.
  static Network Existing(uint32_t workers,
                          const std::vector<std::string>& hosts,
                          const std::vector<std::string>& links);
  // A namespace for each worker, with so many rails and a link for `listen`.
  // This process moves into one too, which holds the switches.
  static Network Isolated(uint32_t workers, uint32_t rails);

  Network(Network&&) = default;
  // Mends the link that is cut.
  ~Network();

  const std::vector<Place>& places() const { return places_; }
  const std::vector<std::string>& LinksOf(uint32_t worker) const {
    return places_[worker].links;
  }
  // One at a time.
  void Cut(const std::string& link);
  void Mend();

 private:
  Network() = default;

  std::vector<Place> places_;
  // Namespaces, or ports that are kept from other programs while a worker is
  // down.
  std::vector<Descriptor> held_;
  std::vector<std::string> cut_;
};

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_CHAOS_NETWORK_H_
