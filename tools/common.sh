# shellcheck shell=bash
# Shared by the scripts in tools/dev.

KVF_CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/kvferry"

# Prints the prefix of the conda environment that file $1 describes, creating it
# first if needed. It is keyed by the file's hash, so that clones share it.
environment() {
  local prefix tool
  prefix="$KVF_CACHE/$(basename "$1" .yml)-$(sha256sum "$1" | cut -c1-12)"
  mkdir -p "$KVF_CACHE"
  (
    flock 9
    [[ -f "$prefix/.complete" ]] && exit 0
    tool="$(type -P micromamba mamba conda | head -n 1 || true)"
    if [[ -z "$tool" ]]; then
      echo "kvferry builds with micromamba, mamba or conda; get one from https://mamba.readthedocs.io" >&2
      exit 1
    fi
    echo "Installing $1 into $prefix" >&2
    rm -rf "$prefix"
    "$tool" env create --quiet --yes --prefix "$prefix" --file "$1" >&2 || exit 1
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || return 1
  echo "$prefix"
}

# install_debian_package PROGRAM PACKAGE: for what conda-forge lacks. Without
# root or apt it does nothing, and the tests that need the program are skipped.
install_debian_package() {
  if ((EUID == 0)) && ! type -P "$1" >/dev/null && type -P apt-get >/dev/null; then
    apt-get update -qq && apt-get install -qq --yes "$2"
  fi
}

# `micromamba run` would hang: Bazel's server keeps its pipe open.
use_build_environment() {
  CONDA_PREFIX="$(environment environment.yml)"
  KVF_PYTHON_310="$(environment tools/env/python310.yml)"
  KVF_PYTHON_311="$(environment tools/env/python311.yml)"
  KVF_READERS="$(environment tools/env/readers.yml)"
  export KVF_PYTHON_310 KVF_PYTHON_311 KVF_READERS CONDA_PREFIX PATH="$CONDA_PREFIX/bin:$PATH" CC="$CONDA_PREFIX/bin/gcc"
}

# Prints a folder for LD_LIBRARY_PATH that has the libfabric that ships, and no more.
shipped_libfabric() {
  local prefix
  prefix="$(environment tools/env/libfabric.yml)"
  mkdir -p "$prefix/alone"
  ln -sf ../lib/libfabric.so.1 "$prefix/alone"
  echo "$prefix/alone"
}

# Prints the name of tools/precompiled.h, compiled as Bazel will compile with the
# arguments $@. It lives among the environment's headers, where Bazel allows it.
# If these flags drift from .bazelrc's, GCC reads the plain header instead.
precompiled_header() {
  local kind=plain levels=(-O2 -O0) flags=() header
  case " $* " in
    *" --config=asan "*)
      kind=asan
      flags=("-fsanitize=address,undefined" -fno-sanitize-recover=all
        "-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute")
      ;;
    *" --config=tsan "*) kind=tsan flags=(-fsanitize=thread) ;;
  esac
  [[ $kind == plain ]] || levels=(-O0) flags+=(-g1 -DNDEBUG_SANITIZER)
  header="$CONDA_PREFIX/include/kvferry-$kind-$(sha256sum tools/precompiled.h | cut -c1-12).h"
  (
    flock 9
    [[ -f "$header" ]] && exit 0
    mkdir -p "$header.gch"
    cp tools/precompiled.h "$header.new"
    printf '%s\n' "${levels[@]}" | xargs -P 2 -I LEVEL g++ -std=c++20 -DNDEBUG -fPIC LEVEL \
      -fvisibility=hidden -fstack-protector "${flags[@]}" \
      -x c++-header "$header.new" -o "$header.gch/atLEVEL" >&2 || exit 1
    cp "$header.new" "$header"
  ) 9>"$header.lock" || return 1
  basename "$header"
}

# Runs a Bazel command with the build cache that clones share.
cached_bazel() {
  local header
  header="$(precompiled_header "$@")"
  bazel "$1" --disk_cache="$KVF_CACHE/bazel" --cxxopt="-include$header" "${@:2}"
}

# Builds targets, and leaves standard output to what they print when run.
build_quietly() {
  cached_bazel build --ui_event_filters=-info --show_result=0 "$@" >&2
}

# Lists the project's files that match the patterns, committed or not.
sources() {
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ -f "$file" ]]; then echo "$file"; fi
  done
}

# Runs Bazel tests. Under .ci/run, it leaves the record that they are counted from.
bazel_test() {
  local record=()
  if [[ -n "${KVF_REPORTS:-}" ]]; then
    record=("--build_event_json_file=$(mktemp "$KVF_REPORTS/XXXXXX.bazel.json")")
  fi
  use_build_environment
  cached_bazel test --keep_going "${record[@]}" "$@"
}

# Lists the scripts in folder $1, each with its second line as help.
list_scripts() {
  local script
  for script in "$1"/*.sh; do
    printf '  %-9s %s\n' "$(basename "$script" .sh)" "$(sed -n '2s/^# //p' "$script")"
  done
}
