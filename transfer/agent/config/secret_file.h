// The option secret_file: one secret a line.
#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_SECRET_FILE_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_SECRET_FILE_H_

#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "transfer/base/status.h"

namespace kvf {

using Secrets = std::vector<std::string>;

// Never empty. No message quotes the text.
absl::StatusOr<Secrets> ParseSecrets(std::string_view text);
absl::StatusOr<Secrets> ReadSecretFile(const std::string& path);

// Reads the file again and again, on a thread of its own. That follows any
// rename or link, on any file system, which a watch by the kernel would not.
class SecretWatcher {
 public:
  // `on_change` is called on that thread.
  SecretWatcher(std::string path, Secrets current,
                std::function<void(const Secrets&)> on_change);
  ~SecretWatcher();

 private:
  void Look();

  const std::string path_;
  const std::function<void(const Secrets&)> on_change_;
  absl::StatusOr<Secrets> last_read_;
  absl::StatusOr<Secrets> last_settled_;
  Secrets in_use_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_SECRET_FILE_H_
