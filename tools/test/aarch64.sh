# shellcheck shell=bash
# Cross-compile the portable copy and codec loops for aarch64. It runs nothing
source tools/common.sh
use_build_environment
compiler="$(environment tools/env/aarch64.yml)/bin/aarch64-conda-linux-gnu-g++"
for source in transfer/staging/host/{copy,cursor,kernels,kernels_portable,planes,stream}.cc \
  transfer/staging/codec/{chunk,kernels,kernels_portable}.cc; do
  "$compiler" -std=c++20 -O2 -Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-maybe-uninitialized \
    -I. -Itransfer/api -idirafter "$CONDA_PREFIX/include" -c "$source" -o /dev/null
  echo "$source builds for aarch64"
done
