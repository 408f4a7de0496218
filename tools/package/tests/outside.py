"""Runs programs as on a user's machine, which has neither the checkout nor its tools."""

import functools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
CONDA = Path(os.environ["CONDA_PREFIX"])
TOOLS = Path(os.environ["KVF_TOOLS_PREFIX"])
BACKENDS = sorted(path.parent.name for path in ROOT.glob("transfer/backends/*/*.backend"))

_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
_BARE = {"PATH": "/usr/bin:/bin", "KVFERRY_PEER_TIMEOUT": "30s"}


def run(*command, cwd="/", env=None, status=0):
    """Returns what the command printed, on both streams."""
    finished = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert finished.returncode == status, finished.stdout
    return finished.stdout


def run_bare(*command, status=0, **variables):
    return run(*command, env=_BARE | variables, status=status)


@functools.cache
def _can_hide():
    return subprocess.run(["env", *_NAMESPACE, "true"], check=False).returncode == 0


def run_isolated(*command, **variables):
    """Runs with empty folders in place of the checkout and the build environment."""
    if not _can_hide():
        # As in a container. The loader then has to show that it took nothing from them.
        report = run_bare(*command, LD_DEBUG="files", **variables)
        loaded = re.findall(r"calling init: (.*)", report)
        assert loaded and not [path for path in loaded if path.startswith((f"{CONDA}", f"{ROOT}"))]
        return report
    hide = "".join(f"mount -t tmpfs none {shlex.quote(str(path))} && " for path in (CONDA, ROOT))
    return run_bare(*_NAMESPACE, "sh", "-c", hide + 'exec "$@"', "sh", *command, **variables)


def build(command, folder):
    printed = subprocess.check_output([ROOT / "dev", command, folder], text=True)
    (written,) = folder.iterdir()
    assert printed == f"{written}\n"
    return written


def new_venv(folder, requirement):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", "--disable-pip-version-check", requirement)
    return folder
