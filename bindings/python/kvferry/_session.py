"""One request's transfer, on one rank."""

from __future__ import annotations

import numbers
from typing import Any, TypeAlias

from . import _arguments, _blocks, _core, _ready
from ._arguments import Buffer, unsigned
from ._blocks import RequestBlocks
from ._core import Handle
from ._errors import Code
from ._handle import Closeable, interruptible_waits
from ._op import Op
from ._ready import ReadyLike
from ._result import Delivery
from ._view import Place

# One number; a range or slice with a step of 1; (begin, end); or None for all.
Interval: TypeAlias = int | range | slice | tuple[int, int] | None


def _bounds(name: str, interval: Interval, bits: int) -> tuple[int, int]:
    if interval is None:
        interval = slice(None)
    elif isinstance(interval, numbers.Integral):
        interval = range(int(interval), int(interval) + 1)
    elif isinstance(interval, tuple) and len(interval) == 2:
        interval = slice(*interval)
    if not isinstance(interval, range | slice) or interval.step not in (None, 1):
        raise _arguments.wrong_type(name, "a number or a range of step 1", interval)
    end = (1 << bits) - 1 if interval.stop is None else interval.stop
    return unsigned(name, interval.start or 0, bits), unsigned(name, end, bits)


class Session(Op):
    """A send, a receive or a pull. Its blocks are the caller's again once it is done."""

    def __init__(
        self,
        handle: Handle,
        id: str,
        transceiver: Closeable,
        place: Place,
        groups: list[str],
        first_token: int = 0,
        sends: bool = False,
    ) -> None:
        super().__init__(handle, transceiver)
        self.id = id
        self._place = place
        self._groups = groups
        self._first_token = first_token
        self._sends = sends

    def send_slice(
        self,
        layers: Interval = None,
        tokens: Interval = None,
        *,
        last: bool = False,
        aux: Buffer = b"",
        ready: ReadyLike = None,
        blocks: RequestBlocks | None = None,
    ) -> None:
        """Marks part of a sliced send as ready: these of the model's layers, these tokens.

        Slices that overlap, or that leave a gap by the last, fail the session. `aux`
        goes only with the last. Does nothing to a session that has failed.

        `blocks` stands in for the send's, and need hold only this slice's tokens: the
        request's list so far, or `Blocks(ids, first_block=)` for a later part of it.
        """
        _core.send_slice(
            self._handle,
            *_bounds("layers", layers, 32),
            *_bounds("tokens", tokens, 64),
            _ready.resolve(ready, self._place),
            bool(last),
            _arguments.blob("aux", aux),
            [] if blocks is None else _blocks.to_abi(blocks, self._groups, self._first_token),
        )

    def finish(self, aux: Buffer = b"") -> None:
        """Says that no slice follows, and gives `aux`."""
        self.send_slice((0, 0), (0, 0), last=True, aux=aux, ready=_ready.Ready.now())

    def wait_layer(self, layer: int, timeout: float | None = None) -> bool:
        """Waits for one of the model's layers to land, and says whether it has.

        False means that the receive has ended without it, or `timeout` has passed.
        """
        number = unsigned("layer", layer, 32)
        for wait in interruptible_waits(timeout):
            # Read first: the layer may land, and the session end, just after the wait.
            ended = self.done
            if _core.receive_wait_layer(self._handle, number, wait):
                return True
            if ended:
                break
        return False

    async def layer(self, layer: int) -> bool:
        """As `wait_layer`, for asyncio. Cancelling the wait leaves the receive running."""
        from ._asyncio import layer_may_have_landed  # It is slow to import.

        with self._unless_finished():
            while not self.wait_layer(layer, 0) and not self.done:
                await layer_may_have_landed(self._handle.id, int(layer))
            return self.wait_layer(layer, 0)
        return self.wait().ok

    def _await_members(self, wait: float) -> tuple[Any, ...] | None:
        members = super()._await_members(wait)
        if members is None or not self._sends:
            return members
        deliveries = _core.send_deliveries(self._handle)
        return (*members, tuple(Delivery(Code(code), *rest) for code, *rest in deliveries))

    def __repr__(self) -> str:
        return f"<kvferry.Session {self.id!r} {self._state()}>"
