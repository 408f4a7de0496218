"""Waits for ops through one descriptor for each event loop, with no thread."""

from __future__ import annotations

import asyncio
import weakref

from ._key_queue import KeyQueue


class _Waker:
    """Lives while some task of its loop is waiting."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue = KeyQueue()
        self._events: dict[int, asyncio.Event] = {}
        loop.add_reader(self._queue.fileno(), self._wake)

    def event_of(self, key: int) -> asyncio.Event:
        self._queue.watch(key)
        return self._events.setdefault(key, asyncio.Event())

    def _wake(self) -> None:
        self._queue.take(0)
        for key in self._queue.drain():
            self._events.pop(key).set()
        if not self._events:
            del _wakers[self._loop]
            self._loop.remove_reader(self._queue.fileno())
            self._queue.close()


_wakers: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, _Waker] = (
    weakref.WeakValueDictionary()
)


async def finished(key: int) -> None:
    """Returns once the op whose handle has this id is done."""
    loop = asyncio.get_running_loop()
    waker = _wakers.get(loop) or _wakers.setdefault(loop, _Waker(loop))
    await waker.event_of(key).wait()
