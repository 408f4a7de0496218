"""The machine, and the network namespace that the benchmark keeps to."""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
import re
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_TUNING = ("UCX_", "FI_", "MC_", "NIXL_", "KVFERRY_")
_KEPT = ("KVFERRY_LIBRARY", "KVFERRY_PLUGIN_PATH")


def isolate() -> None:
    """Brings loopback up, and leaves no tuning but what the report will name."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise ValueError("this needs a network namespace with only loopback: use run.sh")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    for name in list(os.environ):
        if name.startswith(_TUNING) and name not in _KEPT:
            del os.environ[name]
    os.environ.update(
        MC_FORCE_TCP="1",
        MC_LOG_LEVEL="ERROR",
        NIXL_LOG_LEVEL="ERROR",
        OPENBLAS_NUM_THREADS="1",
        UCX_WARN_UNUSED_ENV_VARS="n",
    )


@contextlib.contextmanager
def shaped(rate: str) -> Iterator[None]:
    """Holds loopback to `rate`, as `tc` writes that."""
    _tc(f"qdisc add dev lo root tbf rate {rate} burst 256kb latency 50ms")
    try:
        yield
    finally:
        _tc("qdisc del dev lo root")


def _tc(command: str) -> None:
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    subprocess.run(["tc", *command.split()], env={"PATH": path}, check=True)


def loopback_bytes() -> int:
    return int(_field("/proc/net/dev", "lo").split()[0])


def hardware() -> dict[str, Any]:
    cpus = os.sched_getaffinity(0)
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return {
        "cpu": _field("/proc/cpuinfo", "model name") or platform.machine(),
        "cpus": len(cpus),
        "cores": len({Path(topology.format(cpu)).read_text() for cpu in cpus}),
        "memory_gib": round(int(_field("/proc/meminfo", "MemTotal").split()[0]) / 2**20),
        "kernel": platform.release(),
        "python": platform.python_version(),
        "load_before": round(os.getloadavg()[0], 2),
    }


def _field(file: str, name: str) -> str:
    found = re.search(rf"^\s*{name}\s*:\s*(.*)$", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else ""
