// print_groups CONFIG TOKENS: for each of a model's groups, prints its name,
// the bytes that a request of that length moves, and the size of an element.

#include <string>

#include "cli/support/error.h"
#include "cli/support/text.h"
#include "cli/workload/model.h"

int main(int argc, char** argv) try {
  using kvf::cli::Cat;
  if (argc != 3) throw kvf::cli::UsageError("give CONFIG and TOKENS");
  const uint64_t tokens = std::stoull(argv[2]);
  const kvf::cli::Model model = kvf::cli::LoadModel(argv[1]);
  for (const kvf::cli::CacheGroup& group : model.groups) {
    kvf::cli::Print(
        Cat(group.name, ",",
            group.shape.Moved({0, tokens}).size() * group.slot_bytes(), ",",
            group.shape.element.size));
  }
  return kvf::cli::kExitSuccess;
} catch (const std::exception& error) {
  kvf::cli::Warn(error.what());
  return kvf::cli::kExitBadUsage;
}
