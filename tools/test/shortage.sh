# shellcheck shell=bash
# Shortages of descriptors, memory and threads, swept in fine steps
source tools/common.sh
bazel_test --test_timeout=1800 --test_env=FINE_SWEEP=1 "$@" //testing/faults:shortage_test
