# shellcheck shell=bash
# Test the working tree against the release, or another commit: ./dev test compat [REV]
source tools/common.sh
source tools/package/common.sh
if [[ $# -gt 0 && "$1" != -* ]]; then
  if ! commit="$(git rev-parse --quiet --verify "$1^{commit}")"; then
    echo "usage: ./dev test compat [REV] [PYTEST OPTIONS], where REV names a commit" >&2
    exit 2
  fi
  shift
else
  commit="$(<testing/compat/released_commit)"
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "skipped: the released commit, $commit, is not in this checkout's history," \
      "which may be shallow or exported" >&2
    exit 77
  fi
fi

# Ours first, so that the disk cache has whatever the two commits share.
use_built_library

# That commit is built by its own scripts, in its own environment.
other="$KVF_CACHE/compat/$commit"
mkdir -p "$KVF_CACHE/compat"
(
  flock 9
  [[ -f "$other/lib/.complete" ]] && exit 0
  rm -rf "$other"
  mkdir -p "$other/lib"
  git archive "$commit" | tar -x -C "$other"
  cd "$other" || exit
  trap './dev bazel clean --expunge 9>&-' EXIT
  CUDA_HOME=none ./dev bazel build //abi:libkvferry.so //abi:plugins 9>&-
  cp bazel-bin/abi/libkvferry*.so lib
  touch lib/.complete
) 9>"$other.lock"

export KVF_OTHER_TREE="$other" UCX_MEM_BISTRO_GRACE_DURATION=0
run_pytest compat tools/env/python.yml testing/compat/tests "$@"
