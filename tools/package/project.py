"""What every package says about itself."""

import platform
from pathlib import Path

import tomllib

ROOT = Path(__file__).absolute().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# The N of glibc 2.N, as the sysroot in environment.yml has it.
OLDEST_GLIBC = 28
WHEEL_TAG = f"cp310-abi3-manylinux_2_{OLDEST_GLIBC}_{platform.machine()}"
