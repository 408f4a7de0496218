"""A library's two processes, as the parent sees them."""

from __future__ import annotations

import contextlib
import dataclasses
import multiprocessing
import multiprocessing.connection
import time
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from . import host, worker
from .rows import SHAPED
from .settings import Setting
from .workloads import Workload


class RunError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Sample:
    """One verified run of a workload, with a time for each of its transfers."""

    size: int
    seconds: list[float]
    seconds_once_built: list[float]
    cpu_seconds: float
    request_seconds: list[float]


class Pair:
    """Starts on first use, and again after a run has failed."""

    def __init__(self, library: str, pool_size: int, patience: float) -> None:
        self._library, self._pool_size, self._patience = library, pool_size, patience
        self._processes: dict[Connection, BaseProcess] = {}
        self.started: list[worker.Started] = []

    def start(self) -> None:
        if self._processes:
            return
        context = multiprocessing.get_context("spawn")
        for sends, link in zip((True, False), context.Pipe(), strict=True):
            ours, theirs = context.Pipe()
            process = context.Process(
                target=worker.serve, args=(self._library, sends, self._pool_size, link, theirs)
            )
            process.start()
            theirs.close()
            self._processes[ours] = process
        self.started = self._replies(max(self._patience, 60))

    def run(self, path: str, setting: Setting, workload: Workload, seed: int) -> Sample:
        self.start()
        carried = host.loopback_bytes()
        with host.shaped(path) if path in SHAPED else contextlib.nullcontext():
            for connection in self._processes:
                connection.send((setting, workload, seed))
            sender, receiver = self._replies(self._patience)
        carried = host.loopback_bytes() - carried
        size = sum(stamps.size for stamps in receiver)
        if (carried >= (size // 3 if path in SHAPED else size)) == (path == "host"):
            raise RunError(f"wrong transport: loopback carried {carried} bytes for {size}")
        spans = list(zip(sender if sender[0].leads else receiver, receiver, strict=True))
        return Sample(
            size,
            [last.ended - first.began for first, last in spans],
            [last.ended - first.built for first, last in spans],
            sum(stamps.cpu_seconds for stamps in sender + receiver),
            [arrival - first.began for first, last in spans for arrival in last.arrivals],
        )

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        for connection, process in self._processes.items():
            process.join()
            connection.close()
        self._processes.clear()

    def _replies(self, patience: float) -> list[Any]:
        """The sender's, then the receiver's."""
        deadline = time.monotonic() + patience
        replies: dict[Connection, Any] = {}
        try:
            while waiting := [each for each in self._processes if each not in replies]:
                ready = multiprocessing.connection.wait(waiting, deadline - time.monotonic())
                if not ready:
                    raise RunError(f"no result within {patience:g} s")
                replies |= {each: self._reply(each) for each in waiting if each in ready}
        except RunError:
            self.stop()
            raise
        return [replies[connection] for connection in self._processes]

    def _reply(self, connection: Connection) -> Any:
        try:
            reply = connection.recv()
        except (EOFError, ConnectionError):
            process = self._processes[connection]
            process.join(1)
            raise RunError(f"a process ended with status {process.exitcode}") from None
        if isinstance(reply, worker.Failed):
            raise RunError(reply.reason)
        return reply
