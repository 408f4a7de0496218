# shellcheck shell=bash
# Shared by the scripts that run or package the bindings. Needs tools/common.sh.

# Builds the Python extension for each of abi3, 310 and 311 that is named, and
# puts it in the package's source, under the name that its Python looks for.
build_extensions() {
  local abi name targets=()
  for abi in "$@"; do targets+=("//bindings/python/native:_core.$abi.so"); done
  build_quietly "${targets[@]}"
  for abi in "$@"; do
    name="$abi"
    [[ "$abi" == abi3 ]] || name="cpython-$abi-$(uname -m)-linux-gnu"
    install --compare "bazel-bin/bindings/python/native/_core.$abi.so" "bindings/python/kvferry/_core.$name.so"
  done
}

# Builds the library and its plugins, and points Python at them and at the
# package's source.
use_built_library() {
  use_build_environment
  build_quietly //abi:libkvferry.so //abi:plugins
  build_extensions abi3 310
  KVFERRY_LIBRARY="$(realpath bazel-bin)/abi/libkvferry.so"
  export KVFERRY_LIBRARY PYTHONPATH="$KVF_ROOT/bindings/python"
}

# After use_built_library, lets engines find the package's plugins as if it were installed.
use_entry_points() {
  local folder
  folder="$(realpath bazel-out)/kvferry-entry-points"
  mkdir -p "$folder/kvferry-0.dist-info"
  printf 'Name: kvferry\nVersion: 0\n' >"$folder/kvferry-0.dist-info/METADATA"
  python -Es tools/package/project.py >"$folder/kvferry-0.dist-info/entry_points.txt"
  export PYTHONPATH="$PYTHONPATH:$folder"
}

# run_pytest REPORT ENVIRONMENT_FILE ARGUMENTS...
run_pytest() {
  local prefix report=()
  prefix="$(environment "$2")"
  if [[ -n "${KVF_REPORTS:-}" ]]; then report=("--junitxml=$KVF_REPORTS/$1.xml"); fi
  "$prefix/bin/python" -s -m pytest "${report[@]}" "${@:3}"
}

# bundle FOLDER BINARIES...: lays them out with the libraries that they need.
bundle() {
  KVF_LIBFABRIC_PREFIX="$(environment tools/env/libfabric.yml)" python -Es tools/package/bundle.py "$@" >&2
}

# Builds everything that ships, and sets KVF_PREFIX to a relocatable tree of it.
# The tree is kept with Bazel's outputs, and laid out again only after a change.
stage_prefix() {
  local binaries inputs
  use_build_environment
  source tools/cuda.sh
  use_shipped_cuda_toolkit
  # Bazel puts them back, unless their backend or the CUDA toolkit has gone.
  rm -f bazel-bin/abi/libkvferry_*
  build_quietly //abi:libkvferry.so //abi:plugins //cli:kvferry
  binaries=(bazel-bin/abi/libkvferry*.so bazel-bin/cli/kvferry)
  inputs="$(find "${binaries[@]}" transfer/api transfer/backends/*/*.backend tools/package \
    environment.yml tools/env/{libfabric,readers}.yml pyproject.toml -xtype f -not -name '*.pyc' -not -path '*/tests/*' \
    -exec sha256sum {} + | sort | sha256sum)"
  KVF_PREFIX="$(realpath bazel-out)/kvferry-prefix"
  if [[ ! -f "$KVF_PREFIX.inputs" || "$(<"$KVF_PREFIX.inputs")" != "$inputs" ]]; then
    rm -rf "$KVF_PREFIX" "$KVF_PREFIX.inputs"
    bundle "$KVF_PREFIX" "${binaries[@]}"
    echo "$inputs" >"$KVF_PREFIX.inputs"
  fi
}

# Creates and prints the folder that the caller named in $1, or else dist/.
output_folder() {
  (cd "$KVF_CALLER_DIR" && mkdir -p "${1:-$KVF_ROOT/dist}" && realpath "${1:-$KVF_ROOT/dist}")
}

# Puts cargo, go, cmake and pkg-config on the path. Call it after building.
use_consumer_tools() {
  local prefix
  prefix="$(environment tools/env/languages.yml)"
  export PATH="$prefix/bin:$PATH"
}
