"""Lays out a relocatable prefix from what Bazel built: bundle.py PREFIX BINARY...

Every library that the binaries need, other than the C runtime, is copied from the
conda environment into lib/kvferry. Its file and its symbols get new names, so that it
can neither stand in for another copy in the same process nor be replaced by one.
"""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import elf
import licences
from project import OLDEST_GLIBC, PROJECT, ROOT

CONDA = Path(os.environ["CONDA_PREFIX"])
LIBFABRIC = Path(os.environ["KVF_LIBFABRIC_PREFIX"])
READERS = Path(os.environ["KVF_READERS"])
PRIVATE = Path("lib/kvferry")

FROM_HOST = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt|util))\.so\.\d")


# Paths that conda compiled in. The RDMA drivers are ours; the list of them is the host's.
def build_paths(conda: Path) -> dict[str, str]:
    return {
        f"{conda}/lib/libibverbs/lib%s-rdmav": "$ORIGIN/lib%s-kvferry-rdmav",
        f"{conda}/etc": "/etc",
        str(conda): "/nonexistent",
    }


# UCX reads this beside its own libraries. Our copy would otherwise patch munmap over the patch of
# another UCX or libfabric in the process, whose registration cache would then go stale.
UCX_CONF = ("lib/etc/ucx/ucx.conf", "UCX_MEM_EVENTS=n\n")

# The words of each key of a libkvferry_NAME.backend file.
Description = dict[str, list[str]]


@dataclass(frozen=True)
class File:
    source: Path
    target: Path  # Within the prefix.
    ours: bool = False
    from_host: frozenset[str] = frozenset()

    @property
    def needed_as(self) -> str:
        """A module keeps its file's name, so it is needed by path, not by soname."""
        return f"$ORIGIN/{self.target.name}" if self.target.parent != PRIVATE else self.target.name


def in_conda(name: str) -> Path:
    conda = LIBFABRIC if name.startswith("libfabric.") else CONDA
    return (conda / "lib" / name).resolve(strict=True)


def read_description(path: Path) -> Description:
    lines = (line.partition("=") for line in path.read_text().splitlines())
    return {key.strip(): value.split() for key, _, value in lines}


def listed(descriptions: Iterable[Description], key: str) -> list[str]:
    return [word for description in descriptions for word in description.get(key, [])]


def own_files(binaries: Iterable[Path], descriptions: dict[str, Description]) -> list[File]:
    files = []
    for binary in binaries:
        folder = Path("lib" if binary.suffix == ".so" else "bin")
        files.append(File(binary, folder / binary.name, ours=True))
        # Such a plugin also ships in a form that uses the host's own library.
        if libraries := descriptions.get(binary.stem, {}).get("replaceable_libraries"):
            variant = binary.stem.replace("libkvferry_", "host-")
            files.append(File(binary, PRIVATE / variant / binary.name, True, frozenset(libraries)))
    return files


def loaded_at_run_time(modules: Iterable[str]) -> list[File]:
    files = [File(in_conda(module), PRIVATE / module) for module in modules]
    for driver in sorted((CONDA / "lib/libibverbs").iterdir()):
        name = driver.name.replace("-rdmav", "-kvferry-rdmav")
        files.append(File(driver.resolve(), PRIVATE / name))
    return files


def private_name(name: str) -> str:
    return name if "-kvferry" in name else name.replace(".", "-kvferry.", 1)


class Bundle:
    """The files to ship, and what each one's needs are called there."""

    def __init__(self, files: list[File], descriptions: Collection[Description]) -> None:
        self.files = list(files)
        self._sought_by_name = set(listed(descriptions, "module_symbols"))
        self._getenv_replacements = {
            in_conda(library): replacement
            for description in descriptions
            for replacement in description.get("getenv_replacement", [])
            for library in description["replaceable_libraries"]
        }
        self._providers: dict[str, File] = {}
        own = {file.target.name for file in files if file.ours}
        for file in self.files:  # Which grows, until it holds every dependency.
            for name in elf.needed(file.source):
                if name not in own | self._providers.keys() and not FROM_HOST.fullmatch(name):
                    self._providers[name] = self._provide(name)
        self._symbols = {file.source: elf.symbols(file.source) for file in self.files}
        self._private_symbols = self._defined_by(file for file in self.files if not file.ours)

    def _provide(self, name: str) -> File:
        for file in self.files:
            if file.target.name == name:
                return file
        source = in_conda(name)
        for file in self.files:
            if file.source == source:
                return file
        self.files.append(File(source, PRIVATE / private_name(name)))
        return self.files[-1]

    def _defined_by(self, files: Iterable[File]) -> set[str]:
        symbols = (symbol for file in files for symbol in self._symbols[file.source])
        return {symbol.name for symbol in symbols if symbol.defined} - self._sought_by_name

    def install(self, file: File, prefix: Path) -> None:
        left_to_host = {
            name: provider for name, provider in self._providers.items() if name in file.from_host
        }
        private = self._private_symbols - self._defined_by(left_to_host.values())
        providers = {
            name: self._providers[name]
            for name in elf.needed(file.source)
            if name in self._providers and name not in left_to_host
        }
        folders = [PRIVATE, Path("lib")] if file.target.parent.name == "bin" else [PRIVATE]

        path = prefix / file.target
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file.source, path)
        path.chmod(0o755)
        elf.strip_debug(path)
        names = {
            symbol.name: f"{symbol.name}.kvferry"
            for symbol in self._symbols[file.source]
            if symbol.name in private and not symbol.version.startswith(("GLIBC_", "GCC_"))
        }
        if file.source in self._getenv_replacements:
            names["getenv"] = self._getenv_replacements[file.source]
        elf.rename_symbols(path, names)
        relative = (os.path.relpath(folder, file.target.parent) for folder in folders)
        elf.relink(
            path,
            {name: provider.needed_as for name, provider in providers.items()},
            ":".join(f"$ORIGIN/{folder}" for folder in relative),
            soname=None if file.ours else private_name(file.target.name),
        )
        for conda in (CONDA, LIBFABRIC):
            elf.replace_in_strings(path, str(conda), build_paths(conda))
        if elf.glibc_needed(path) > OLDEST_GLIBC:
            sys.exit(f"{file.source} needs a newer glibc than 2.{OLDEST_GLIBC}")


def add_development_files(prefix: Path) -> None:
    (prefix / "include").mkdir()
    for header in ("kvferry.h", "kvferry.hpp"):
        shutil.copy(ROOT / "transfer/api" / header, prefix / "include")
    templates = Path(__file__).parent / "files"
    for template in templates.rglob("*.in"):
        path = prefix / template.relative_to(templates).with_suffix("")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(template.read_text().replace("@VERSION@", PROJECT["version"]))


def main() -> None:
    prefix, *binaries = map(Path, sys.argv[1:])
    descriptions = {
        path.stem: read_description(path)
        for path in sorted(ROOT.glob("transfer/backends/*/*.backend"))
    }
    modules = loaded_at_run_time(listed(descriptions.values(), "modules"))
    bundle = Bundle(own_files(binaries, descriptions) + modules, descriptions.values())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda file: bundle.install(file, prefix), bundle.files))
    (prefix / UCX_CONF[0]).parent.mkdir(parents=True)
    (prefix / UCX_CONF[0]).write_text(UCX_CONF[1])
    add_development_files(prefix)
    licences.write(
        prefix / "share/licenses/kvferry",
        [CONDA, LIBFABRIC],
        READERS,
        copied=[file.source for file in bundle.files if not file.ours],
        with_cuda=(prefix / "lib/libkvferry_cuda.so").exists(),
    )


if __name__ == "__main__":
    main()
