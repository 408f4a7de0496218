# shellcheck shell=bash
# Remove each guard in turn, and see that the simulator catches it: mutants [WORDS]
source tools/common.sh
use_build_environment
build_quietly //testing/sim //transfer/agent/flow:flow_policy_test
exec python testing/sim/mutants.py "$@"
