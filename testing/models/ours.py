"""What the command makes of a config."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

BIN = Path(os.environ["KVF_BIN"])
REFUSED = 2


class Group(NamedTuple):
    name: str
    bytes: int
    element_size: int


def saved(config: dict[str, Any], folder: Path) -> Path:
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def groups(folder: Path, tokens: int) -> list[Group]:
    """Empty if the model is refused."""
    command = [str(BIN / "testing/models/print_groups"), str(folder), str(tokens)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != REFUSED:
        run.check_returncode()
    rows = (line.split(",") for line in run.stdout.splitlines())
    return [Group(name, int(size), int(element)) for name, size, element in rows]


def request_bytes(folder: Path, tokens: int) -> int:
    return sum(group.bytes for group in groups(folder, tokens))
