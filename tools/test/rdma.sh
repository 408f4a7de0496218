# shellcheck shell=bash
# Both network backends on soft-RoCE, in an emulated guest; needs Debian, and root once
source tools/common.sh
source tools/package/common.sh
if ! type -P apt-get >/dev/null || [[ "$(uname -m)" != x86_64 ]]; then
  echo "skipped: the guest needs Debian on x86-64" >&2
  exit 77
fi
stage_prefix
build_quietly //testing/conformance:data_path_test //testing/conformance:lifetime_test \
  //testing/rdma:verbs_test
KVF_LIBFABRIC="$(shipped_libfabric)"
export KVF_PREFIX KVF_LIBFABRIC
run_pytest rdma tools/env/python.yml testing/rdma/tests "$@"
