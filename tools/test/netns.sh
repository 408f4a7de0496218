# shellcheck shell=bash
# Rails, cuts, packet loss, addresses and firewalls between network namespaces; skipped without root
source tools/common.sh
bazel_test --test_output=all --test_env=LD_LIBRARY_PATH="$(shipped_libfabric)" \
  "$@" //testing/faults:netns_test //testing/addresses:addresses_test
