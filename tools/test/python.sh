# shellcheck shell=bash
# Test the Python package on the oldest Python it supports; takes pytest's arguments
source tools/common.sh
source tools/package/common.sh
use_built_library
# The manual's examples call the command.
build_quietly //cli:kvferry
PATH="$(realpath bazel-bin)/cli:$PATH"
# Otherwise every process that loads UCX first spins for 0.4 s.
export UCX_MEM_BISTRO_GRACE_DURATION=0
run_pytest python tools/env/python.yml bindings/python/tests "$@"
