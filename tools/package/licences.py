"""Gathers the licences of the conda packages whose code is shipped."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from project import ROOT

# Compiled or linked into our own binaries, so no copied file reveals them.
BUILT_IN = {
    "cli11",
    "cppzmq",
    "libprotobuf-static",
    "libstdcxx",
    "nanobind",
    "nlohmann_json",
    "xxhash",
}
# Likewise, from tools/env/readers.yml.
READERS = {"cereal", "libboost-headers", "rapidjson", "zlib"}

PREFACE = """\
kvferry is under the licence in LICENSE. It ships with the conda-forge packages below,
whose licences are in the folders of their names. Their recipes, at
https://github.com/conda-forge, name their sources. The copies in lib/kvferry differ
from those packages only in their file names, symbol names and built-in paths.

"""
CUDA_NOTICE = """
libkvferry_cuda.so contains the CUDA runtime, which is under NVIDIA's licence:
https://docs.nvidia.com/cuda/eula
"""


def _texts(package: dict[str, Any], conda: Path) -> list[Path]:
    unpacked = Path(package["extracted_package_dir"]) / "info/licenses"
    installed = [conda / name for name in package["files"] if name.startswith("share/licenses/")]
    return [path for path in [*unpacked.rglob("*"), *installed] if path.is_file()]


def _packages(condas: Iterable[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for conda in condas:
        for record in sorted((conda / "conda-meta").glob("*.json")):
            yield conda, json.loads(record.read_text())


def write(
    folder: Path, condas: Sequence[Path], readers: Path, copied: Iterable[Path], with_cuda: bool
) -> None:
    """Our own binaries were built in the first of `condas`, and with `readers`."""
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", folder)
    files = set(copied)
    index = PREFACE
    for conda, package in _packages([*condas, readers]):
        name = package["name"]
        root = conda.resolve()
        built_in = name in {condas[0]: BUILT_IN, readers: READERS}.get(conda, ())
        if not built_in and files.isdisjoint(root / file for file in package["files"]):
            continue
        index += f"{name} {package['version']} ({package['build']}): {package['license']}\n"
        (folder / name).mkdir()
        texts = _texts(package, conda)
        for text in texts:
            shutil.copyfile(text, folder / name / text.name)
        if not texts:
            print(
                f"warning: {name}'s licence is no longer in conda's package cache; "
                f"remove {conda} and build again before you pass this package on",
                file=sys.stderr,
            )
    (folder / "THIRD_PARTY").write_text(index + CUDA_NOTICE * with_cuda)
