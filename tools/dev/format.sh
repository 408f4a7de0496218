# shellcheck shell=bash
# Format C++, Bazel and Python files in place
source tools/common.sh
PATH="$(environment tools/env/lint.yml)/bin:$PATH"
sources '*.h' '*.hpp' '*.c' '*.cc' '*.cu' '*.proto' | xargs -r clang-format -i
sources '*.bazel' '*.bzl' WORKSPACE | xargs -r buildifier -lint=fix
sources '*.py' '*.pyi' | xargs -r ruff format --quiet
