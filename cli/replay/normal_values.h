#ifndef KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_
#define KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_

#include "cli/workload/group_pages.h"
#include "cli/workload/model.h"

namespace kvf::cli {

// A pattern is noise, which does not compress. This turns it, element by
// element, into normally distributed values, which compress much as a model's
// do. It is empty for a type that is not one of the library's floating-point
// ones.
Recode NormalValues(const ElementType& type);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_REPLAY_NORMAL_VALUES_H_
