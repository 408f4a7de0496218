# shellcheck shell=bash
# Check the example manifests against Kubernetes's schemas, with no cluster
source tools/common.sh
source tools/package/common.sh
run_pytest kubernetes tools/env/kubernetes.yml examples/kubernetes "$@"
