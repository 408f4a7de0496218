"""Transfers between another commit and the working tree: ./dev test compat."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from releases import OURS, THEIR_PACKAGE_ON_OUR_LIBRARY, THEIRS


def transfer(sender, receiver, script="rank.py", **options):
    def start(role, variables, read, write):
        command = [sys.executable, "-s", Path(__file__).with_name(script), role]
        return subprocess.Popen(
            [*command, json.dumps(options)], env=variables, stdin=read, stdout=write
        )

    there, back = os.pipe(), os.pipe()
    ranks = [
        start("send", sender, back[0], there[1]),
        start("receive", receiver, there[0], back[1]),
    ]
    for end in (*there, *back):
        os.close(end)
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("backend", ["ucx", "ofi", "shm"])
@pytest.mark.parametrize("guarded", [{}, {"secret": "shared", "checksum": True}])
@pytest.mark.parametrize("sides", [(THEIRS, OURS), (OURS, THEIRS)], ids=["to_us", "from_us"])
def test_the_two_commits_interoperate(sides, backend, guarded):
    transfer(*sides, backend=backend, **guarded)


def test_a_released_sender_sends_plain_bytes_and_the_receiver_converts():
    transfer(THEIRS, OURS, "converting_rank.py", backend="ucx")


def test_their_package_on_our_library_interoperates():
    transfer(THEIR_PACKAGE_ON_OUR_LIBRARY, THEIRS, backend="shm")
    transfer(THEIRS, THEIR_PACKAGE_ON_OUR_LIBRARY, backend="shm")


@pytest.mark.parametrize(
    ("senders", "receivers", "backend"),
    [
        ("new", "old new", "shm"),
        ("new", "new old", "ucx"),
        ("old", "new old", "shm"),
        ("old", "old new", "ofi"),
        ("old new", "new old", "shm"),
        ("new old", "new", "shm"),
    ],
)
def test_a_group_may_mix_the_two_commits(senders, receivers, backend):
    ranks = []

    def start(role, group, *peers):
        for tp_rank, age in enumerate(group.split()):
            place = [str(tp_rank), str(len(group.split()))]
            script = Path(__file__).with_name("group_rank.py")
            ranks.append(
                subprocess.Popen(
                    [sys.executable, "-s", script, role, *place, backend, *peers],
                    env={"old": THEIRS, "new": OURS}[age],
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )

    try:
        start("send", senders)
        start("receive", receivers, *[rank.stdout.readline().strip() for rank in ranks])
        assert [rank.wait(120) for rank in ranks] == [0] * len(ranks)
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("role", ["send", "receive"])
def test_a_released_rank_hears_why_a_draining_one_refuses(role):
    opening = (
        "import sys, kvferry, numpy as np\n"
        "cache = kvferry.KvCache([np.zeros((2, 4, 8), np.uint8)], 'block token dim')\n"
        "node = kvferry.Transceiver(cache, backend='shm', peer_timeout=60)\n"
        "print(node.address, flush=True)\n"
    )
    calls = {"send": "node.send('r', [0], 4)", "receive": "node.receive('r', peer, [0], 4)"}
    (other_role,) = calls.keys() - {role}

    def start(variables, before, call):
        script = f"{opening}{before}\npeer = input()\nprint({call}.wait(), flush=True)\ninput()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        return subprocess.Popen([sys.executable, "-s", "-c", script], env=variables, **pipes)

    with (
        start(THEIRS, "", calls[role]) as old,
        start(OURS, "node.drain()", calls[other_role]) as new,
    ):
        try:
            old.stdin.write(new.stdout.readline())
            new.stdin.write(old.stdout.readline())
            result = old.stdout.readline()
            assert "UNKNOWN_18" in result and "is draining" in result
        finally:
            old.kill()
            new.kill()
