"""The backends that are installed."""

from __future__ import annotations

import ctypes
import dataclasses

from . import _abi as abi
from ._errors import Code
from ._library import decode, library


@dataclasses.dataclass(frozen=True)
class Backend:
    """What a backend says about itself, and whether it loads here."""

    name: str  # As the `backend` option takes it.
    summary: str
    reaches_other_hosts: bool
    can_use_rdma: bool  # Given the hardware, which is not looked for.
    loaded: bool  # Its plugin has been loaded into this process.
    code: Code  # Other than OK if it was found not to load.
    message: str  # Then the cause, and what to install.
    plugin_path: str  # Empty if the plugin is missing.
    library: str  # What it is built on, such as "UCX", or empty.
    library_version: str  # This and the next are empty until it is loaded.
    library_path: str


def backends(*, load: bool = True) -> list[Backend]:
    """The installed backends, in the order in which `backend="auto"` prefers them.

    This loads their plugins and libraries for good, unless `load` is false.
    """
    flags = 0 if load else abi.BACKENDS_NO_LOAD
    count = ctypes.c_size_t()
    library().kvf_backends(flags, None, 0, count)
    listed = (abi.Backend * count.value)(*(abi.Backend() for _ in range(count.value)))
    library().kvf_backends(flags, listed, len(listed), count)
    return [
        Backend(
            name=decode(raw.name),
            summary=decode(raw.summary),
            reaches_other_hosts=bool(raw.reaches_other_hosts),
            can_use_rdma=bool(raw.can_use_rdma),
            loaded=bool(raw.loaded),
            code=Code(raw.code),
            message=decode(raw.message),
            plugin_path=decode(raw.plugin_path),
            library=decode(raw.library),
            library_version=decode(raw.library_version),
            library_path=decode(raw.library_path),
        )
        for raw in listed[: count.value]
    ]
