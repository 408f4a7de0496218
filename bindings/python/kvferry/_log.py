"""Passes the library's log to the logger named "kvferry"."""

from __future__ import annotations

import bisect
import logging

from . import _core

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_logger = logging.getLogger("kvferry")
_exiting = False


def _forward(level: int, line: str) -> None:
    _logger.log(_LEVELS[min(level, len(_LEVELS) - 1)], "%s", line)


def connect() -> None:
    """Has the library produce the lines that the logger now wants, and no others."""
    if not _exiting:
        least = bisect.bisect_left(_LEVELS, _logger.getEffectiveLevel())
        _core.log_configure(least, _forward)


def disconnect() -> None:
    """Ends the calls into Python, which would crash an interpreter that is gone."""
    global _exiting
    _exiting = True
    _core.log_configure(len(_LEVELS), None)


def set_log_level(level: int | str) -> None:
    """Sets the "kvferry" logger's level, and tells the library at once.

    A level set through `logging` alone reaches the library when the next agent or
    transceiver opens.
    """
    _logger.setLevel(level)
    connect()
