# Everything that the build and the tests need. ./dev installs it.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel=7.7.1
  - gxx=14
  - binutils
  - sysroot_linux-64=2.28
  - libabseil=20260107
  - libprotobuf-static=6.33.5
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9.5
  - ucx=1.22
  - libfabric=1.22.0
  - zeromq=4.3.5
  - cppzmq=4.11
  - libsodium=1.0.22
  - xxhash=0.8.3
  - cli11=2.7.2
  - nlohmann_json=3.12
  - prometheus-cpp=1.3
  - nanobind=2.12
  - patchelf
  - python=3.12
