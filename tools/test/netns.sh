# shellcheck shell=bash
# Rails, cuts and packet loss between network namespaces; skipped without root
source tools/common.sh
bazel_test --test_output=all --test_env=LD_LIBRARY_PATH="$(shipped_libfabric)" \
  "$@" //testing/faults:netns_test
