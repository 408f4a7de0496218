#ifndef KVFERRY_TRANSFER_AGENT_CONFIG_CLOSE_NAMES_H_
#define KVFERRY_TRANSFER_AGENT_CONFIG_CLOSE_NAMES_H_

#include <span>
#include <string_view>
#include <vector>

namespace kvf {

// The `known` options that `given` may be a misspelling, a shortening or a
// lengthening of. Empty if none is close: a far one would only mislead.
std::vector<std::string_view> CloseNames(
    std::string_view given, std::span<const std::string_view> known);

}  // namespace kvf

#endif  // KVFERRY_TRANSFER_AGENT_CONFIG_CLOSE_NAMES_H_
