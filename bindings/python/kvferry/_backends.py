"""The backends that are installed."""

from __future__ import annotations

import dataclasses

from . import _core
from ._errors import Code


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
    listed = [Backend(*members) for members in _core.backends(bool(load))]
    return [dataclasses.replace(backend, code=Code(backend.code)) for backend in listed]
