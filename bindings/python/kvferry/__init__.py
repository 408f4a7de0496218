"""Moves an LLM's KV cache between processes. See docs/python.md."""

from ._agent import Agent, Grant, Peer, Region, Scope
from ._backends import Backend, backends
from ._blocks import Blocks
from ._cache import Group, KvCache
from ._descriptors import Strided, spans, spans_from_address_table, spans_from_addresses
from ._errors import Code, Error
from ._library import prefix, version
from ._log import set_log_level
from ._offer import Offer
from ._op import Op
from ._ports import options_for_rank
from ._prepared import Prepared, Selection
from ._queue import Queue
from ._ready import Ready
from ._result import Delivery, Result, Stats, Timings, consensus
from ._session import Session
from ._session_table import Finished, SessionTable
from ._ticket import Ticket
from ._transceiver import Transceiver
from ._weights import weights_digest

__all__ = [
    "Agent",
    "Backend",
    "Blocks",
    "Code",
    "Delivery",
    "Error",
    "Finished",
    "Grant",
    "Group",
    "KvCache",
    "Offer",
    "Op",
    "Peer",
    "Prepared",
    "Queue",
    "Ready",
    "Region",
    "Result",
    "Scope",
    "Selection",
    "Session",
    "SessionTable",
    "Stats",
    "Strided",
    "Ticket",
    "Timings",
    "Transceiver",
    "backends",
    "consensus",
    "options_for_rank",
    "prefix",
    "set_log_level",
    "spans",
    "spans_from_address_table",
    "spans_from_addresses",
    "version",
    "weights_digest",
]

# So that a traceback says `kvferry.Error`, the name to catch it by.
Error.__module__ = __name__
