"""Runs the manual's examples, and follows its links. See "Writing docs" in CONTRIBUTING.md."""

import ast
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import kvferry
import manual
import pytest
import tomli
import yaml
from helpers import PATIENCE, ROOT

LIBRARY = Path(os.environ["KVFERRY_LIBRARY"])
EXAMPLES = [
    example
    for page in manual.PAGES
    for example in manual.examples(str(page.relative_to(ROOT)), page.read_text(encoding="utf-8"))
    if example.language != "text"
]
# These are read by the connectors, the loader and the bindings.
OTHER_VARIABLES = {"ANY_VERSION", "ANY_WEIGHTS", "LEASE", "LIBRARY", "PLUGIN_PATH"}
CALL = re.compile(r"(?:^|[|&;]| -- ) *(?:\w+=\S+ +)*kvferry ([a-z]+)([^|&;#\n]*)", re.M)


def run(*command, folder=None, **variables):
    """Returns what the command printed. It finds this Python first, as `python`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Traceback" not in finished.stderr and "Exception ignored" not in finished.stderr
    return finished.stdout


def check_option(name, value):
    """Has the library parse the option. The unknown one after it keeps anything from opening."""
    with pytest.raises(kvferry.Error) as refusal:
        kvferry.Agent(**{name: value}, end_of_the_example="1")
    assert "end_of_the_example" in refusal.value.message


@functools.cache
def flags_of(command):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", run("kvferry", command, "--help")))


def check_shell(source):
    run("bash", "-n", "-c", source)
    for name, value in re.findall(r"\bKVFERRY_(\w+)=(\S+)", source):
        if name not in OTHER_VARIABLES and "$" not in value:
            check_option(name.lower(), value.strip("'\""))
    for command, rest in CALL.findall(source.replace("\\\n", " ")):
        words = shlex.split(rest)
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if re.match(r"--?[a-z]", word):
                assert word.partition("=")[0] in flags_of(command), f"kvferry {command} {word}"
            if word in ("-o", "--option"):
                check_option(*following.split("=", 1))


def run_python(source, folder):
    run(sys.executable, "-X", "faulthandler", "-c", source, folder=folder)


def run_shell(source, folder):
    if "export KVFERRY_" in source:
        source += "\npython -c 'import kvferry; kvferry.Agent().close()'"
    run("bash", "-euo", "pipefail", "-c", source, folder=folder)


def run_c(source, folder):
    (folder / "main.c").write_text(source)
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{ROOT}/transfer/api"]
    linking = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-Wl,--allow-shlib-undefined"]
    run(os.environ.get("CC", "cc"), *flags, "main.c", *linking, "-o", "main", folder=folder)
    run("./main", folder=folder)


def run_rust(source, folder):
    (folder / "src").mkdir()
    (folder / "src/main.rs").write_text(source)
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "manual"\nedition = "2024"\n'
        f'[dependencies]\nkvferry = {{ path = "{ROOT}/bindings/rust" }}\n'
    )
    run("cargo", "run", "--offline", folder=folder, LD_LIBRARY_PATH=str(LIBRARY.parent))


def run_go(source, folder):
    (folder / "main.go").write_text(source)
    (folder / "go.mod").write_text(
        f"module manual\ngo 1.23\nrequire kvferry v0.0.0\nreplace kvferry => {ROOT}/bindings/go\n"
    )
    run("go", "run", "-buildvcs=false", ".", folder=folder)


DATA = {
    "json": json.loads,
    "jsonl": lambda source: [json.loads(line) for line in source.splitlines()],
    "toml": tomli.loads,
    "yaml": lambda source: list(yaml.safe_load_all(source)),
}
PARSERS = {**DATA, "python": ast.parse, "sh": check_shell}
# A page's examples in one of these languages run together, in order.
SCRIPTS = {"python": run_python, "sh": run_shell}
PROGRAMS = {"c": run_c, "rust": run_rust, "go": run_go}


def check(example):
    """What can be checked without running it."""
    if example.language in PARSERS:
        PARSERS[example.language](example.source)
    if example.mark is None:
        known = [*DATA, *SCRIPTS, *PROGRAMS]
        assert example.language in known, f"label the block as text or one of {known}, or mark it"
    else:
        assert example.mark.startswith(("needs ", "tested by ")), "an unknown kind of mark"
        if example.mark.startswith("tested by "):
            test = ROOT / example.mark.removeprefix("tested by ")
            assert example.page in test.read_text(), f"{test} does not read this page"


def run_together(examples, folder):
    source = "\n".join(example.source for example in examples)
    outside = re.findall(r"(?<![\w.])(?!127\.)\d+(?:\.\d+){3}\b|https?://(?!127\.)\S+", source)
    assert not outside, "an example that names an address beyond loopback must be marked"
    {**SCRIPTS, **PROGRAMS}[examples[0].language](source, folder)


def runs(*languages):
    """A parameter for each program that the examples make up, and for each one that is not run."""
    programs = {}
    for example in (it for it in EXAMPLES if it.language in languages):
        if example.mark is not None:
            yield pytest.param([example], id=str(example), marks=pytest.mark.skip(example.mark))
        elif example.language in SCRIPTS:
            programs.setdefault(f"{example.page}-{example.language}", []).append(example)
        else:
            programs[str(example)] = [example]
    yield from (pytest.param(examples, id=name) for name, examples in programs.items())


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_the_example_is_well_formed(example):
    check(example)


@pytest.mark.parametrize("examples", list(runs("python", "sh", "c")))
def test_the_examples_run(examples, tmp_path):
    run_together(examples, tmp_path)


@pytest.mark.parametrize("examples", list(runs("rust", "go")))
def test_the_rust_and_go_examples_run(examples, tmp_path):
    if not (shutil.which("cargo") and (LIBRARY.parent / "pkgconfig").exists()):
        pytest.skip("./dev test languages runs it")
    run_together(examples, tmp_path)


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert manual.broken_links(page) == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nimport kvferry\nkvferry.Agnet()\n```", "Agnet"),
        ("```sh\nkvferry bench --span huge\n```", "huge"),
        ("```sh\nexport KVFERRY_ENCRYPT=on\n```", "needs the option secret"),
        ("```sh\necho 192.0.2.1\n```", "beyond loopback"),
        ("- A list.\n\n  ```\n  Unlabelled\n  ```", "label the block"),
        ("<!-- example: needs a GPU -->\n```sh\nkvferry bench --spam 1\n```", "--spam"),
        ("<!-- example: needs a GPU -->\n```sh\nexport KVFERRY_CUDA_IPC=maybe\n```", "maybe"),
        ("<!-- example: later -->\n```sh\ntrue\n```", "kind of mark"),
    ],
)
def test_a_faulty_example_is_noticed(text, complaint, tmp_path):
    (example,) = manual.examples("page.md", text)
    with pytest.raises(AssertionError, match=complaint):
        check(example)
        run_together([example], tmp_path)


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A title\n[a](#a-title) [b](#comment) [c](gone.md)\n```sh\n# comment\n```\n")
    assert manual.broken_links(page) == ["#comment", "gone.md"]
