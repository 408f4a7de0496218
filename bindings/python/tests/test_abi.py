"""The extension and the package against kvferry.h."""

import ast
import dataclasses
import re
from pathlib import Path

import kvferry
from helpers import ROOT, run_script
from kvferry import _arguments, _core, _descriptors, _ready

HEADER = (ROOT / "transfer/api/kvferry.h").read_text()


def members_of(struct):
    body = re.search(rf"^typedef struct {struct} {{$(.*?)^}}", HEADER, re.M | re.S)[1]
    return re.findall(r"^  \w[^;]*?(\w+);", body, re.M)[1:]


def test_the_extension_binds_every_function():
    bound = re.findall(r"X\((\w+)\)", (ROOT / "bindings/python/native/library.h").read_text())
    declared = re.findall(r"^KVF_API [^(]*?kvf_(\w+)\(", HEADER, re.M)
    assert set(bound) - {"X"} == set(declared)


def test_the_stub_has_each_function_of_the_extension_with_as_many_arguments():
    stub = ast.parse(Path(kvferry.__file__).with_name("_core.pyi").read_text())
    typed = {
        it.name: len(it.args.posonlyargs) for it in stub.body if isinstance(it, ast.FunctionDef)
    }
    signatures = {
        name: value.__nb_signature__[0][0]
        for name, value in vars(_core).items()
        if type(value).__name__ == "nb_func"
    }
    assert typed == {name: len(re.findall(r"\barg\d*:", it)) for name, it in signatures.items()}


def test_constants_have_the_headers_values():
    ours = {
        "KVF_READY_NOW": _ready.NOW,
        "KVF_READY_CUDA_EVENT": _ready.CUDA_EVENT,
        "KVF_READY_CUDA_STREAM": _ready.CUDA_STREAM,
        "KVF_PRIORITY_NORMAL": _arguments.PRIORITIES["normal"],
        "KVF_PRIORITY_LOW": _arguments.PRIORITIES["low"],
        "KVF_MAX_DIMS": _descriptors.MAX_DIMS,
    }
    assert ours == {name: int(re.search(rf"{name} (?:= )?(-?\d+)", HEADER)[1]) for name in ours}


def test_codes_have_the_librarys_names():
    known = [code for code in kvferry.Code if code != kvferry.Code.PENDING]
    assert [_core.code_name(code) for code in known] == [str(code) for code in known]
    assert _core.code_name(max(known) + 1) == "UNKNOWN"


def test_a_code_of_a_later_release_keeps_its_number():
    assert kvferry.Code(99) == 99
    assert f"{kvferry.Code(99)}" == "UNKNOWN_99"


def test_stats_leave_out_no_counter():
    assert [field.name for field in dataclasses.fields(kvferry.Stats)] == members_of("kvf_stats")


def test_a_result_leaves_out_no_member(prefill):
    result = prefill.send("r", [0], 4, timeout=0.001).wait()
    stages = [f"{name}_seconds" for name in dataclasses.asdict(result.seconds)]
    assert {"done", *dataclasses.asdict(result), *stages} - {"seconds", "deliveries"} == set(
        members_of("kvf_result")
    )


def test_the_package_and_the_library_have_one_version():
    assert f'\nversion = "{kvferry.version()}"\n' in (ROOT / "pyproject.toml").read_text()


def test_a_missing_library_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("KVFERRY_LIBRARY", str(tmp_path / "absent.so"))
    printed = run_script("""
        import kvferry
        try:
            kvferry.Agent()
        except kvferry.Error as error:
            print(error)
    """)
    assert "absent.so" in printed and "install the wheel" in printed
