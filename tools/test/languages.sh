# shellcheck shell=bash
# Test the Rust and Go bindings, and every language against the others
source tools/common.sh
source tools/package/common.sh
stage_prefix
build_extensions 310
build_quietly //testing/gpu_check/fake_driver
KVF_FAKE_DRIVER="$(realpath bazel-bin)/testing/gpu_check/fake_driver"
export KVF_FAKE_DRIVER
use_consumer_tools
export PKG_CONFIG_PATH="$KVF_PREFIX/lib/pkgconfig"
export KVFERRY_LIBRARY="$KVF_PREFIX/lib/libkvferry.so" PYTHONPATH="$KVF_ROOT/bindings/python"
export CARGO_TARGET_DIR="$KVF_PREFIX.cargo" CARGO_HOME="$KVF_CACHE/cargo"
export CGO_ENABLED=1 GOEXPERIMENT=cgocheck2 GOTOOLCHAIN=local GOPROXY=off GOCACHE="$KVF_CACHE/go"
run_pytest languages tools/env/python.yml bindings/tests \
  bindings/python/tests/test_docs.py::test_the_rust_and_go_examples_run "$@"
