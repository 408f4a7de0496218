#ifndef KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_
#define KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_

#include <cstdint>
#include <span>
#include <string>

#include "kvferry.h"

// A replay's patterns are noise, which does not compress. These functions turn
// them, element by element, into normally distributed values, which compress
// much as a model's do. The group must be in host memory. One that is not of a
// floating-point type stays noise.
namespace kvf::cli {

void MakeNormal(const kvf_group& group, std::span<const int64_t> blocks);

std::string CopyOfBlocks(const kvf_group& group,
                         std::span<const int64_t> blocks);

// Whether each element of `copy` is the one that the blocks hold now, or is
// what MakeNormal would make of that.
bool IsNormalFormOf(const std::string& copy, const kvf_group& group,
                    std::span<const int64_t> blocks);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_
