"""A released rank beside one that has encryption and a secret file: ./dev test compat."""

import json
import subprocess
import sys

import pytest
from releases import OURS, THEIRS

RANK = """
import json, logging, sys
import kvferry, numpy as np

logging.basicConfig(stream=sys.stdout, format="%(message)s")
cache = kvferry.KvCache([np.zeros((2, 4, 16, 2, 64), np.uint16)], "kv block token head dim")
with kvferry.Transceiver(cache, **json.loads(sys.argv[1])) as node:
    if len(sys.argv) == 2:
        offer = node.send("a", [0, 1], 32)
        print(node.address, flush=True)
        sys.stdin.read()
    else:
        result = node.receive("a", [sys.argv[2]], [2, 3], 32).wait()
        print(result.code.name, result.transport, result.message)
"""


def transfer(ours_sends, ours, theirs):
    """What both ranks print. Those of this commit may use the tcp backend."""
    sides = [(OURS, {"backend": "tcp,ofi", **ours}), (THEIRS, {"backend": "ofi", **theirs})]
    (send_env, send_options), (receive_env, receive_options) = sides[:: 1 if ours_sends else -1]
    command = [sys.executable, "-s", "-c", RANK]
    with subprocess.Popen(
        [*command, json.dumps(send_options)],
        env=send_env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as sender:
        arguments = [json.dumps(receive_options), sender.stdout.readline().strip()]
        printed = subprocess.check_output(
            [*command, *arguments], env=receive_env, text=True, timeout=120
        )
        return printed + sender.communicate(timeout=120)[0]


@pytest.mark.parametrize("ours_sends", [True, False])
def test_auto_serves_a_released_rank_with_a_warning(ours_sends):
    printed = transfer(ours_sends, {"secret": "shared"}, {"secret": "shared"})
    assert "OK ofi/tcp" in printed and printed.count("in the clear") == 1


@pytest.mark.parametrize("ours_sends", [True, False])
def test_on_refuses_a_released_rank_by_name(ours_sends):
    printed = transfer(ours_sends, {"secret": "shared", "encrypt": "on"}, {"secret": "shared"})
    assert "UNSUPPORTED" in printed and "cannot encrypt: it runs an earlier release" in printed


def test_a_released_rank_has_the_first_secret_of_the_file(tmp_path):
    secrets = tmp_path / "secrets"
    secrets.write_text("old\nnew\n")
    assert "OK ofi" in transfer(True, {"secret_file": str(secrets)}, {"secret": "old"})
    secrets.write_text("new\n")
    assert "UNAUTHENTICATED" in transfer(True, {"secret_file": str(secrets)}, {"secret": "old"})
