// The names that the command takes from common/process.
#ifndef KVFERRY_CLI_PROCESS_CHILD_H_
#define KVFERRY_CLI_PROCESS_CHILD_H_

#include "common/process/archive.h"
#include "common/process/channel.h"
#include "common/process/child.h"
#include "common/process/descriptor.h"

namespace kvf::cli {

using process::AwaitInput;
using process::Channel;
using process::ChannelToParent;
using process::Child;
using process::ChildProgram;
using process::Decode;
using process::Descriptor;
using process::Encode;
using process::RequireWellFormed;

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PROCESS_CHILD_H_
