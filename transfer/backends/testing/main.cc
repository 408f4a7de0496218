#include "common/process/child.h"
#include "gtest/gtest.h"
#include "transfer/backends/testing/peer_process.h"

int main(int argc, char** argv) {
  using kvf::testing::PeerProcess;
  if (kvf::process::ChildProgram(argc, argv) == PeerProcess::kProgram)
    return PeerProcess::Serve();
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
