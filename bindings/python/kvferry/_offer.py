"""Blocks that any number of ranks may pull."""

from __future__ import annotations

from . import _core
from ._core import Handle
from ._handle import Closeable
from ._op import Op
from ._result import Result


class Offer(Op):
    """Blocks on offer under `key`. They are the caller's again once it is done.

    It ends when it is withdrawn, closed or dropped, or when its lease runs out.
    `extend` renews the lease.
    """

    def __init__(self, handle: Handle, key: str, transceiver: Closeable) -> None:
        super().__init__(handle, transceiver)
        self.key = key

    def withdraw(self) -> Result:
        """Ends it, and fails the pulls under way. On return the blocks may be reused.

        This waits only for local copies. The result is a success, unless the offer
        had ended already.
        """
        with self._unless_finished():
            _core.offer_withdraw(self._handle)
        return self.wait()

    def close(self) -> None:
        if not self._handle.inherited and not self.closed:
            self.withdraw()
        super().close()

    def __repr__(self) -> str:
        return f"<kvferry.Offer {self.key!r} {self._state()}>"
