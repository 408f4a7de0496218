// What a backend says about itself, in the text libkvferry_<name>.backend. It
// is apart from the plugin so that it is known when the plugin does not load,
// and without loading the libraries that the plugin needs. CONTRIBUTING.md
// gives the format.
#ifndef KVFERRY_TRANSFER_BACKENDS_DESCRIPTION_H_
#define KVFERRY_TRANSFER_BACKENDS_DESCRIPTION_H_

#include <string>
#include <string_view>
#include <vector>

#include "transfer/base/status.h"

namespace kvf {

struct BackendDescription {
  std::string name;
  // If the text is faulty this says how, and the rest are their defaults.
  absl::Status fault;
  std::string summary;
  int preference = 0;  // `auto` takes the highest first.
  bool reaches_other_hosts = false;
  bool can_use_rdma = false;
  bool uses_agents_port = false;
  std::string library;  // What it is built on, if anything: "UCX".
  // What to do if the plugin does not load.
  std::string remedy =
      "install the plugin beside libkvferry.so, or name its folder in "
      "KVFERRY_PLUGIN_PATH";
  // Parts of the file names of its libraries that install signal handlers.
  std::vector<std::string> signal_handlers_from;
  // With an RDMA adapter of one of these drivers, `auto` takes it before the
  // other backends that reach other hosts.
  std::vector<std::string> preferred_for_drivers;
  // Variables with which an operator chooses its library's devices.
  std::vector<std::string> device_variables;
};

// Fills in all but `name` and `fault`. A faulty text is KVF_UNSUPPORTED. Keys
// that it does not know are for the packager, or for a later release.
absl::StatusOr<BackendDescription> ParseBackendDescription(
    std::string_view text);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_BACKENDS_DESCRIPTION_H_
