"""The other commit's own Python programs, unchanged, on our library."""

import subprocess
import sys
from pathlib import Path

import pytest
from releases import OURS, THEIR_PACKAGE_ON_OUR_LIBRARY, THEIR_TREE, THEIRS

# Those of their tests that keep to the package's public names.
PUBLIC_TESTS = ["agent", "caches", "engine_kit", "probe", "sessions"]
# But this one calls the private `_arguments.options`.
PRIVATE_TEST = "test_options_may_be_bools_numbers_durations_and_lists"

on_either_package = pytest.mark.parametrize(
    "variables", [OURS, THEIR_PACKAGE_ON_OUR_LIBRARY], ids=["our_package", "their_package"]
)


def python(variables, *arguments):
    return subprocess.Popen(
        [sys.executable, "-s", *arguments],
        cwd=THEIR_TREE,
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(program):
    try:
        printed, _ = program.communicate(timeout=600)
    finally:
        program.kill()
    assert program.returncode == 0, printed
    return printed


@pytest.mark.parametrize("variables", [OURS, THEIRS, THEIR_PACKAGE_ON_OUR_LIBRARY])
def test_the_variables_select_the_package_and_the_library(variables):
    script = "import kvferry as k; k.version(); print(k.__file__, open('/proc/self/maps').read())"
    printed = output(python(variables, "-c", script))
    assert printed.startswith(variables["PYTHONPATH"])
    assert str(Path(variables["KVFERRY_LIBRARY"]).resolve()) in printed


@on_either_package
def test_their_example_runs(variables):
    sender = python(variables, "examples/python/rank.py")
    try:
        receiver = python(variables, "examples/python/rank.py", sender.stdout.readline().strip())
        assert "bytes from python" in output(receiver)
        output(sender)
    finally:
        sender.kill()


@on_either_package
def test_their_tests_pass(variables):
    files = [f"bindings/python/tests/test_{name}.py" for name in PUBLIC_TESTS]
    flags = ["-p", "no:cacheprovider", "-k", f"not {PRIVATE_TEST}"]
    output(python(variables, "-m", "pytest", *flags, *files))
