# shellcheck shell=bash
# Write the Python wheel to dist/, or to a folder: ./dev wheel [FOLDER]
source tools/common.sh
source tools/package/common.sh
if [[ $# -gt 1 || "${1:-}" == -* ]]; then
  echo "usage: ./dev wheel [FOLDER]" >&2
  exit 2
fi
stage_prefix
build_extensions abi3 310 311
python -Es tools/package/write_wheel.py "$KVF_PREFIX" "$(output_folder "$@")"
