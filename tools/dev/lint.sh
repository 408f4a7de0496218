# shellcheck shell=bash
# Check format, style and types, of all files or of some: ./dev lint [FILES]
source tools/common.sh
use_build_environment
tools="$(environment tools/env/lint.yml)/bin"

paths=()
for path in "$@"; do
  paths+=("$(cd "$KVF_CALLER_DIR" && realpath -e --relative-to="$KVF_ROOT" "$path")")
done
mapfile -t files < <(sources "${paths[@]}")
failed=()

# check NAME PATTERN COMMAND...: runs the command on the files that match.
check() {
  local matching
  mapfile -t matching < <(printf '%s\n' "${files[@]}" | grep -E "$2")
  ((${#matching[@]} == 0)) || "${@:3}" "${matching[@]}" || failed+=("$1")
}

tidy() {
  # Generated headers must exist, but nothing needs compiling.
  build_quietly --output_groups=compilation_prerequisites_INTERNAL_ //... || return
  local output_base execution_root
  output_base="$(bazel info output_base)"
  execution_root="$(bazel info execution_root)"
  cached_bazel aquery 'mnemonic(CppCompile, //... + //testing/faults:netns_test + //testing/addresses:addresses_test + //testing/rdma:verbs_test)' --output=jsonproto --include_artifacts=false \
    --ui_event_filters=-info --noshow_progress |
    PATH="$tools:$PATH" python tools/lint/tidy.py --cache "$KVF_CACHE/tidy" \
      --output-base "$output_base" --execution-root "$execution_root" "$@"
}

# Tests and examples are left untyped.
types() {
  local typed
  mapfile -t typed < <(printf '%s\n' "$@" | grep -vE '(^|/)(tests?|examples)/|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$')
  ((${#typed[@]} == 0)) || "$tools/mypy" --no-error-summary "${typed[@]}"
}

check clang-format '\.(h|hpp|c|cc|cu|proto)$' "$tools/clang-format" --dry-run --Werror
check buildifier '\.(bazel|bzl)$|^WORKSPACE$' "$tools/buildifier" -mode=check -lint=warn
check shellcheck '\.sh$|^dev$|^\.ci/run$' "$tools/shellcheck" --external-sources
check "ruff format" '\.pyi?$' "$tools/ruff" format --quiet --diff
check ruff '\.pyi?$' "$tools/ruff" check --quiet
check mypy '\.py$' types
check clang-tidy '\.(h|hpp|c|cc)$' tidy

if ((${#failed[@]} > 0)); then
  echo "lint failed: ${failed[*]} (./dev format mends formatting)" >&2
  exit 1
fi
echo "lint: ${#files[@]} files are clean"
