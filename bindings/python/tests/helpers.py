"""What the tests of the Python package share."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import kvferry
import numpy as np

ROOT = Path(__file__).parents[3]
BACKENDS = [backend.name for backend in kvferry.backends(load=False)]
BLOCKS, BLOCK_TOKENS, HEADS, DIM = 12, 4, 4, 8
SHAPE = (2, BLOCKS, BLOCK_TOKENS, HEADS, DIM)
# Long enough for a loaded machine. No test waits this out.
PATIENCE = 60


def noise(shape=SHAPE, layers=3, dtype=np.int16):
    """Tensors with no zero in them, so that a byte that did not land shows."""
    random = np.random.default_rng(7)
    return [random.integers(1, 127, shape).astype(dtype) for _ in range(layers)]


def zeros(shape=SHAPE, layers=3, dtype=np.int16):
    return [np.zeros(shape, dtype) for _ in range(layers)]


def succeed(*ops):
    """Returns the last op's result."""
    results = [op.wait(PATIENCE) for op in ops]
    assert all(result is not None and result.ok for result in results), results
    return results[-1]


def move(sender, receiver, source=(1,), destination=(2,), tokens=BLOCK_TOKENS, id="r"):
    return succeed(
        sender.send(id, source, tokens),
        receiver.receive(id, sender.address, destination, tokens),
    )


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def run_script(source, *arguments):
    """Runs a program that must end cleanly, and returns what it printed."""
    finished = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source), *arguments],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert finished.returncode == 0, finished.stderr
    assert "Traceback" not in finished.stderr and "Exception ignored" not in finished.stderr
    return finished.stdout
