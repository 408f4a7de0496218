"""The contenders, and the settings tried for each. A row keeps the fastest."""

from __future__ import annotations

import dataclasses

from .rows import Row


@dataclasses.dataclass(frozen=True)
class Setting:
    """`options` go to the library's adapter; `environment` is set while it starts."""

    options: dict[str, str]
    environment: dict[str, str] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join(
            f"{name}={value}" for name, value in (self.options | self.environment).items()
        )


@dataclasses.dataclass(frozen=True)
class Contender:
    name: str
    library: str
    settings: list[Setting]
    # Its lists are checked and planned before the clock starts.
    prepared: bool = False
    lossy: bool = False


LIBRARIES = {
    "kvferry": "kvferry",
    "nixl": "NIXL",
    "nixl_pack": "NIXL + pack",
    "mooncake": "Mooncake",
    "ucxx": "UCXX",
    "ceiling": "Ceiling",
}

_UCX = {
    "host": [
        {"UCX_TLS": "sm,self"},
        # With segments of 64K, a transfer can hang.
        {"UCX_TLS": "sm,self", "UCX_MM_SEG_SIZE": "32K", "UCX_MM_FIFO_SIZE": "256"},
    ],
    "tcp": [
        {"UCX_TLS": "tcp"},
        {"UCX_TLS": "tcp", "UCX_TCP_TX_SEG_SIZE": "256K", "UCX_TCP_RX_SEG_SIZE": "256K"},
        {"UCX_TLS": "tcp", "UCX_TCP_TX_SEG_SIZE": "1M", "UCX_TCP_RX_SEG_SIZE": "1M"},
    ],
}


def _nixl(path: str) -> list[Setting]:
    # Peer error handling, the default, can rule out UCX's fastest transports.
    return [
        Setting({"operation": operation, "ucx_error_handling_mode": "none"}, environment)
        for operation in ("WRITE", "READ")
        for environment in _UCX[path]
    ]


def _nixl_pack(path: str) -> list[Setting]:
    return [
        Setting(setting.options | {"piece_kib": piece}, setting.environment)
        for setting in _nixl(path)
        # Small segments never win with pieces this long.
        if path == "host" or len(setting.environment) > 1
        for piece in ("256", "1024", "4096")
    ]


def _ucxx(path: str) -> list[Setting]:
    return [
        Setting({}, environment | {"UCX_RNDV_THRESH": threshold})
        for threshold in ("8192", "inf")
        for environment in _UCX[path]
    ]


def _mooncake() -> list[Setting]:
    # The slice size is read once in a process, so it must be the same in all.
    shared = {"MC_TCP_ENABLE_CONNECTION_POOL": "1", "MC_TCP_SLICE_SIZE": "1048576"}
    return [
        Setting({"submit": submit}, shared | {"MC_TCP_LANES_PER_PEER": lanes})
        for submit in ("batch", "each")
        for lanes in ("1", "4", "16")
    ]


def contenders(row: Row, library: str) -> list[Contender]:
    """kvferry runs with its defaults, once for each backend that serves the path."""
    if library == "kvferry" and row.kind == "model":
        # Naming the default gives these rows agents of their own, which have measured no other.
        lossless = Setting({"backend": "tcp", "compress": "auto"})
        narrowing = Setting({"backend": "tcp", "into": "fp8"})
        return [
            Contender("kvferry tcp", library, [lossless]),
            Contender("kvferry FP8", library, [narrowing], lossy=True),
        ]
    if library == "kvferry":
        backends = ["shm"] if row.path == "host" else ["tcp", "ucx"]
        ours = [Contender(f"kvferry {b}", library, [Setting({"backend": b})]) for b in backends]
        prepared = Setting({"backend": backends[0], "lists": "prepared"})
        if row.kind not in ("trace", "p99"):
            ours.append(Contender("kvferry prepared", library, [prepared], prepared=True))
        return ours
    path = "host" if row.path == "host" else "tcp"
    settings = {
        "nixl": _nixl(path),
        "nixl_pack": _nixl_pack(path),
        "mooncake": _mooncake(),
        "ucxx": _ucxx(path),
        "ceiling": [Setting({"through": "memory" if row.path == "host" else "socket"})],
    }
    return [Contender(LIBRARIES[library], library, settings[library])]


def why_absent(row: Row, library: str) -> str | None:
    if row.kind == "trace" and library in ("mooncake", "ucxx"):
        return "the trace is run against NIXL alone"
    if (row.kind == "trace" or row.is_time) and library == "ceiling":
        return "this row has no ceiling of its own"
    if row.kind == "p99" and library == "mooncake":
        return "its receiver is not told of each write"
    if row.path == "host" and library == "mooncake":
        return "its wheel moves host memory over TCP on one host too; see the TCP rows"
    return None
