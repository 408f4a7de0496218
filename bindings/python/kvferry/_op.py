"""Work with exactly one outcome."""

from __future__ import annotations

import contextlib
from collections.abc import Coroutine, Generator, Iterator
from typing import Any, overload

from . import _arguments, _core
from ._core import Handle
from ._errors import Code, Error
from ._handle import SIGNAL_CHECK_SECONDS, Closeable, interruptible_waits
from ._result import Result, make_result


class Op(Closeable):
    """A write, a read, a session or other work. Dropping a live one cancels it."""

    def __init__(self, handle: Handle, origin: Closeable) -> None:
        self._handle = handle
        self._origin = origin  # Which must not be collected while this runs.
        self._result: Result | None = None
        # The wait of each task that runs this op as its coroutine, between its steps.
        self._waits: dict[object, Coroutine[Any, Any, Result]] = {}

    @overload
    def wait(self, timeout: None = None) -> Result: ...
    @overload
    def wait(self, timeout: float) -> Result | None: ...
    def wait(self, timeout: float | None = None) -> Result | None:
        """The outcome; or None if `timeout` seconds pass first, and the op goes on."""
        if timeout is None and self._result is None:
            self._collect(SIGNAL_CHECK_SECONDS)
            if self._result is not None:
                return self._result
        for wait in interruptible_waits(timeout):
            if self._result is None:
                self._collect(wait)
            if self._result is not None:
                break
        return self._result

    def poll(self) -> Result | None:
        """The outcome, if there is one yet."""
        if self._result is None:
            self._collect(0)
        return self._result

    @property
    def done(self) -> bool:
        return self.poll() is not None

    @property
    def vote(self) -> Code:
        """This rank's part in `consensus`: the result's code, or `Code.PENDING`."""
        result = self.poll()
        return Code.PENDING if result is None else result.code

    def cancel(self, reason: str = "") -> None:
        """Asks the op to stop. The outcome follows shortly, and may be a success."""
        encoded = _arguments.text("reason", reason)
        with self._unless_finished():
            _core.op_cancel(self._handle, encoded)

    def extend(self, timeout: float | None) -> None:
        """Moves the deadline to `timeout` seconds from now, unless it is later.

        The other side of a session follows. None means the `timeout` option.
        """
        seconds = _arguments.timeout(timeout)
        with self._unless_finished():
            _core.op_extend(self._handle, seconds)

    def close(self) -> None:
        """Cancels the op if it is live, and waits for its outcome, which it keeps."""
        if not self._handle.inherited and not self.closed:
            if self._result is None:
                self.cancel()
                self.wait()
            self._handle.close()

    def __await__(self) -> Generator[Any, None, Result]:
        """Cancelling the task that awaits the op cancels the op, as it would a future."""
        return self._outcome().__await__()

    # With these two, asyncio runs an op as a task's coroutine. It would wrap a mere
    # awaitable in one of its own, which tells nobody of a cancel before its first step.

    def send(self, value: None) -> Any:
        """For asyncio only: a step of the task that awaits the op."""
        return self._step(None)

    def throw(self, error: BaseException) -> Any:
        """For asyncio only: raises `error` in the task that awaits the op."""
        return self._step(error)

    def _step(self, error: BaseException | None) -> Any:
        import asyncio  # It is slow to import.

        task = asyncio.current_task()
        wait = self._waits.pop(task, None)
        if wait is None and error is not None:
            self._end_with_task()
            raise error
        wait = wait or self._outcome()
        awaited = wait.send(None) if error is None else wait.throw(error)
        self._waits[task] = wait
        return awaited

    async def _outcome(self) -> Result:
        import asyncio

        from ._asyncio import finished

        if not self.done:
            with self._unless_finished():
                try:
                    await finished(self._handle.id)
                except asyncio.CancelledError:
                    self._end_with_task()
                    raise
        return self.wait()

    def _end_with_task(self) -> None:
        """The blocks may be freed as the task unwinds, so nothing may land later.

        This waits for local copies only.
        """
        self.cancel("the task that awaited it was cancelled")
        self.wait()

    def __repr__(self) -> str:
        return f"<kvferry.{type(self).__name__} {self._state()}>"

    def _state(self) -> str:
        return "inherited" if self._handle.inherited else str(self.vote)

    @contextlib.contextmanager
    def _unless_finished(self) -> Iterator[None]:
        """Forgives a call whose handle `close` took, since the outcome is known."""
        try:
            yield
        except Error as error:
            if error.code != Code.INVALID_HANDLE or self._result is None:
                raise

    def _await_members(self, wait: float) -> tuple[Any, ...] | None:
        return _core.op_wait(self._handle, wait)

    def _collect(self, wait: float) -> None:
        try:
            members = self._await_members(wait)
        except Error:
            if self._result is None:  # Otherwise `close` has just taken the handle.
                raise
        else:
            if members is not None and self._result is None:
                self._result = make_result(members)
