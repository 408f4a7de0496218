"""A sending or a receiving process, for one library."""

from __future__ import annotations

import ctypes
import dataclasses
import gc
import importlib
import os
import select
import signal
import time
from multiprocessing.connection import Connection
from unittest import mock

from .libraries import Endpoint, Side
from .pool import Pool
from .settings import Setting
from .workloads import HeadSplit, ModelCache, Transfer, Workload, to_e4m3

_PR_SET_PDEATHSIG = 1


@dataclasses.dataclass(frozen=True)
class Started:
    version: str
    huge_share: float


@dataclasses.dataclass(frozen=True)
class Stamps:
    """One side's view of a transfer, on the clock that all processes share."""

    leads: bool
    size: int
    began: float
    built: float
    ended: float
    cpu_seconds: float
    arrivals: list[float]


@dataclasses.dataclass(frozen=True)
class Failed:
    reason: str


class _Worker:
    def __init__(self, library: str, sends: bool, pool_size: int, link: Connection) -> None:
        self._adapter = importlib.import_module(f"{__package__}.libraries.with_{library}")
        self._side = Side(sends, Pool(pool_size, patterned=sends), link)
        self._endpoints: dict[tuple[str, bool], Endpoint] = {}
        self._signalled = select.poll()
        self._signalled.register(link, select.POLLIN)
        self.started = Started(self._adapter.version(), self._side.pool.huge_share())

    def run(self, setting: Setting, workload: Workload, seed: int) -> list[Stamps]:
        endpoint = self._endpoint(setting, workload)
        transfers = workload.transfers(seed)
        if endpoint.contiguous:
            transfers = [transfer.contiguous() for transfer in transfers]
        pool = self._side.pool
        if isinstance(workload, ModelCache):
            return self._run_with(endpoint, transfers[0], workload)
        stamps = self._time(endpoint, transfers)
        if not self._side.sends:
            for transfer in transfers[:1] if endpoint.contiguous else transfers:
                pool.verify_and_clear(transfer)
        return stamps

    def _run_with(self, endpoint: Endpoint, transfer: Transfer, cache: ModelCache) -> list[Stamps]:
        contents, pool = cache.contents(), self._side.pool
        if self._side.sends:
            with pool.holding(transfer, contents):
                return self._time(endpoint, [transfer])
        stamps = self._time(endpoint, [transfer])
        pool.verify_contents_and_clear(
            transfer, to_e4m3(contents) if endpoint.narrows else contents
        )
        return stamps

    def _time(self, endpoint: Endpoint, transfers: list[Transfer]) -> list[Stamps]:
        stamps = []
        for transfer in transfers:
            endpoint.prepare(transfer)
            endpoint.arrivals = []
            self._line_up(endpoint)
            cpu, began = time.process_time(), time.monotonic()
            endpoint.build()
            built = time.monotonic()
            endpoint.move()
            ended = time.monotonic()
            self._meet(endpoint)
            cpu = time.process_time() - cpu
            arrivals = endpoint.arrivals if transfer.concurrent > 1 else [ended]
            if not self._side.sends and len(arrivals) != transfer.concurrent:
                raise RuntimeError(f"{len(arrivals)} of {transfer.concurrent} requests arrived")
            stamps.append(Stamps(endpoint.leads, transfer.size, began, built, ended, cpu, arrivals))
            endpoint.release()
        return stamps

    def _endpoint(self, setting: Setting, workload: Workload) -> Endpoint:
        cache = workload if isinstance(workload, HeadSplit) else None
        key = str(setting), cache is None
        if key not in self._endpoints:
            with mock.patch.dict(os.environ, setting.environment):
                self._endpoints[key] = self._adapter.connect(self._side, setting.options, cache)
        return self._endpoints[key]

    def _line_up(self, endpoint: Endpoint) -> None:
        """Returns at the side that leads only once the other is on its way."""
        if endpoint.leads:
            self._side.link.send_bytes(b"")
            self._await_signal(endpoint)
        else:
            self._await_signal(endpoint)
            self._side.link.send_bytes(b"")

    def _meet(self, endpoint: Endpoint) -> None:
        self._side.link.send_bytes(b"")
        self._await_signal(endpoint)

    def _await_signal(self, endpoint: Endpoint) -> None:
        """Nobody sleeps here, so that no library begins on a core that has just woken."""
        while not self._signalled.poll(0):
            if not endpoint.polls:
                os.sched_yield()
            for _ in range(8 * endpoint.polls):
                endpoint.progress()
        self._side.link.recv_bytes()


def serve(library: str, sends: bool, pool_size: int, link: Connection, parent: Connection) -> None:
    """Answers the parent's jobs until it is killed, or one fails."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    gc.disable()
    try:
        worker = _Worker(library, sends, pool_size, link)
        parent.send(worker.started)
        while True:
            parent.send(worker.run(*parent.recv()))
    except Exception as error:
        parent.send(Failed(f"{type(error).__name__}: {error}"))
        # Leaving now would fail the other side too, and its report might come first.
        signal.pause()
