"""Another workspace depends on the repository, as docs/install.md says to.

Bazel cannot reuse our own build's outputs there. So the quick tests analyse the whole
library but compile only a part of it, and the slow one builds and runs it.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from outside import BACKENDS, ROOT, run

# Bazel's own tools need these modules. A test has no registry, so it makes stand-ins.
MODULES = {
    **dict.fromkeys(["apple_support", "buildozer", "protobuf", "zlib"], ""),
    **{f"rules_{kind}": "" for kind in ("cc", "java", "license", "proto", "python")},
    "platforms": 'bazel_dep(name = "rules_license")\n'
    'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")',
}


def documented(file):
    page = (ROOT / "docs/install.md").read_text()
    block = re.search(rf"^# {re.escape(file)}\n(.*?)^```", page, re.M | re.S)[1]
    return block.replace("third_party/kvferry", str(ROOT))


@pytest.fixture
def bazel(example):
    (example / ".bazelrc").write_text(documented(".bazelrc"))
    (example / "WORKSPACE").write_text(documented("WORKSPACE"))
    cache = f"--disk_cache={os.environ['KVF_CACHE']}/bazel"
    yield lambda verb, *words: run("bazel", verb, cache, *words, cwd=example)
    run("bazel", "clean", "--expunge", cwd=example)


def check_quickly(bazel, *flags):
    targets = ["//:transfer", "@kvferry//transfer/base"]
    bazel("build", *flags, "--output_groups=compilation_outputs", *targets)


def test_a_workspace_can_depend_on_the_repository(bazel):
    check_quickly(bazel, "--noenable_bzlmod")


def test_a_module_can_depend_on_the_repository(bazel, example, tmp_path):
    bazel("build", "--noenable_bzlmod", "--nobuild", "//:transfer")
    external = Path(bazel("info", "--noenable_bzlmod", "output_base").split()[-1]) / "external"
    flags = ["--noenable_workspace", "--lockfile_mode=off", f"--registry=file://{tmp_path}"]
    for name, body in MODULES.items():
        module = tmp_path / name
        if (external / name).exists():
            shutil.copytree(external / name, module)
        module.mkdir(exist_ok=True)
        (module / "MODULE.bazel").write_text(f'module(name = "{name}")\n{body}')
        flags.append(f"--override_module={name}={module}")
    (example / "WORKSPACE").unlink()
    (example / "MODULE.bazel").write_text(documented("MODULE.bazel"))
    check_quickly(bazel, *flags)


@pytest.mark.slow
def test_a_workspace_can_build_and_run_the_library(bazel):
    for backend in BACKENDS:
        assert "decode: OK" in bazel("run", "--noenable_bzlmod", "//:transfer", backend)
