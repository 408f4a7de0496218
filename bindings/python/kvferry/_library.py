"""Where libkvferry.so is."""

from __future__ import annotations

import os
from pathlib import Path

from . import _core


def locate() -> bytes:
    """The extension asks this when it first needs the library."""
    bundled = prefix() / "lib" / "libkvferry.so"
    return os.fsencode(
        os.environ.get("KVFERRY_LIBRARY") or (bundled if bundled.exists() else bundled.name)
    )


def version() -> str:
    """The version of the library in use."""
    return _core.version()


def prefix() -> Path:
    """Where a wheel keeps the library's bin, include and lib folders."""
    return Path(__file__).absolute().parent / "_native"
