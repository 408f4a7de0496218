#!/usr/bin/env bash
# Runs kvferry beside NIXL, Mooncake and UCXX. See README.md, or pass --help.
set -euo pipefail
export KVF_CALLER_DIR="${KVF_CALLER_DIR:-$PWD}"
KVF_ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
cd "$KVF_ROOT"
source tools/common.sh
source tools/package/common.sh

# Installs each wheel alone, so that one which is refused leaves the others to run.
install_wheels() (
  flock 9
  grep -v '^#' tools/env/peers.txt | while read -r wheel; do
    [[ -f "$wheels/.$wheel" ]] && continue
    echo "Installing $wheel" >&2
    if "$python" -Es -m pip install --quiet --no-deps --no-compile --only-binary :all: \
      --root-user-action ignore --target "$wheels" "$wheel" >&2; then
      touch "$wheels/.$wheel"
    fi
  done
) 9>"$wheels.lock"

python="$(environment tools/env/peers.yml)/bin/python"
wheels="$KVF_CACHE/peers-wheels-$(cat tools/env/peers.{txt,yml} | sha256sum | cut -c1-12)"
install_wheels
chosen="${KVFERRY_LIBRARY:-}"
use_built_library
KVFERRY_LIBRARY="${chosen:-$KVFERRY_LIBRARY}"

build_quietly //benchmarks/peers:libpack.so
KVF_PACK_LIBRARY="$(realpath bazel-bin/benchmarks/peers/libpack.so)"
KVF_REVISION="$(git describe --always --dirty 2>/dev/null || echo unknown)"
export KVF_PACK_LIBRARY KVF_REVISION PYTHONPATH="$KVF_ROOT:$KVF_ROOT/bindings/python:$wheels"
cd "$KVF_CALLER_DIR"
# A user namespace would cost root its leave to pin memory.
namespaces=(--net)
unshare --net true 2>/dev/null || namespaces+=(--map-root-user)
exec unshare "${namespaces[@]}" "$python" -BPs -m benchmarks.peers "$@"
