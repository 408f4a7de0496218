"""The public models' groups, moved by the library."""

import json
import subprocess

import pytest
from ours import BIN, request_bytes, saved
from public_models import PUBLIC_MODELS


@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_demo_moves_every_group_between_shapes(name, tmp_path):
    folder = saved(PUBLIC_MODELS[name], tmp_path)
    flags = ["--tokens", "150", "--requests", "1", "--prefill-tp", "2", "--decode-pp", "2"]
    command = [BIN / "cli/kvferry", "demo", "--json", "--model", folder, *flags]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    assert report["ok"], report["errors"]
    assert report["bytes_verified"] == request_bytes(folder, 150)
