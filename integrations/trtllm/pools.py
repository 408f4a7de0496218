"""The engine's registered memory: this rank's, and what it knows of another's."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import logging
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import kvferry
import numpy as np
import numpy.typing as npt

from .requests import AddressList

logger = logging.getLogger("kvferry")

_FORMAT = "kvferry-trtllm-1"
_IDLE_SECONDS = 86_400


@dataclasses.dataclass(frozen=True)
class Pool:
    address: int
    length: int
    device: int | None  # None for the host.


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _table(rows: Iterable[Any]) -> npt.NDArray[np.uint64]:
    return np.array(list(rows), np.uint64).reshape(-1, 3)


def _spans(table: npt.NDArray[np.uint64], entries: AddressList) -> npt.NDArray[np.uint64]:
    # CUDA gives the host and every device addresses of their own, so one table serves for all.
    entries = entries.without_empty_entries()
    return kvferry.spans_from_address_table(table, entries.addresses, entries.lengths)


class LocalPools:
    """Registers pools, grants them, and tells any peer that asks what they are now."""

    def __init__(self, agent: kvferry.Agent) -> None:
        self._agent = agent
        self._lock = threading.Lock()
        self._regions: dict[Pool, kvferry.Region] = {}
        self._table = _table([])
        # A grant cannot grow. Peers may hold the token of any that was ever described.
        self._grants: dict[frozenset[int], kvferry.Grant] = {}
        self._questions = agent.grant([])
        self._thread = threading.Thread(target=self._answer, name="kvferry-pools", daemon=True)
        self._thread.start()

    def register(self, pools: Iterable[Pool]) -> None:
        with self._lock, self._changing():
            for pool in pools:
                if pool.length > 0 and pool not in self._regions:
                    self._regions[pool] = self._agent.register_address(
                        pool.address, pool.length, device=pool.device
                    )

    def deregister(self, pools: Iterable[Pool]) -> None:
        """On return, kvferry has let go of them."""
        with self._lock, self._changing():
            for pool in pools:
                if region := self._regions.pop(pool, None):
                    region.close()
                    self._grants = {
                        ids: grant for ids, grant in self._grants.items() if region.id not in ids
                    }

    def spans(self, entries: AddressList) -> npt.NDArray[np.uint64]:
        return _spans(self._table, entries)

    def grants(self) -> list[kvferry.Grant]:
        with self._lock:
            return list(self._grants.values())

    def describe(self) -> bytes:
        with self._lock:
            # A grant lies on the host, or on one device.
            places: dict[int | None, list[kvferry.Region]] = {}
            for pool, region in self._regions.items():
                places.setdefault(pool.device, []).append(region)
            grants = [
                {
                    "token": _text(self._grant_over(regions).token),
                    "regions": [(region.id, region.address, region.length) for region in regions],
                }
                for regions in places.values()
            ]
        info, questions = _text(self._agent.info), _text(self._questions.token)
        return json.dumps(
            {"format": _FORMAT, "info": info, "questions": questions, "grants": grants}
        ).encode()

    def join(self) -> None:
        """Once the agent has closed."""
        self._thread.join()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._table = _table((it.id, it.address, it.length) for it in self._regions.values())

    def _grant_over(self, regions: list[kvferry.Region]) -> kvferry.Grant:
        ids = frozenset(region.id for region in regions)
        if ids not in self._grants:
            self._grants[ids] = self._agent.grant(regions, ready=kvferry.Ready.now())
        return self._grants[ids]

    def _answer(self) -> None:
        with contextlib.suppress(kvferry.Error):  # The agent has closed.
            while True:
                question = self._questions.expect(timeout=_IDLE_SECONDS).wait()
                if question.ok:
                    self._reply(question.aux)
                elif question.code != kvferry.Code.DEADLINE_EXCEEDED:
                    return

    def _reply(self, question: bytes) -> None:
        """A question is the token for the reply, and then the asker's info."""
        token, info = question[:16], question[16:]
        try:
            with self._agent.add_peer(info) as peer:
                peer.write(token, [], [], notice=self.describe()).wait()
        except kvferry.Error as error:
            if not self._agent.closed:
                logger.warning("a peer could not be told of this rank's pools: %s", error)


@dataclasses.dataclass(frozen=True)
class _Description:
    info: bytes
    questions: bytes
    table: npt.NDArray[np.uint64]
    tokens: dict[int, bytes]  # By region.

    @classmethod
    def parse(cls, name: str, encoded: bytes) -> _Description:
        try:
            fields = json.loads(encoded)
            if fields["format"] != _FORMAT:
                raise ValueError(f"its format is {fields['format']!r}")
            rows = [(row, grant["token"]) for grant in fields["grants"] for row in grant["regions"]]
            return cls(
                base64.b64decode(fields["info"]),
                base64.b64decode(fields["questions"]),
                _table(row for row, _ in rows),
                {row[0]: base64.b64decode(token) for row, token in rows},
            )
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise kvferry.Error(
                f"the descriptor of agent {name!r} is not one of kvferry's ({error}); "
                "set TRTLLM_USE_KVFERRY=1 on both servers",
                kvferry.Code.MISMATCH,
            ) from None


class RemotePools:
    """Another rank's pools, as it last described them."""

    def __init__(self, agent: kvferry.Agent, name: str, description: bytes) -> None:
        self._agent = agent
        self._name = name
        self._known = _Description.parse(name, description)
        self.peer = agent.add_peer(self._known.info)

    def reload(self, description: bytes) -> bool:
        """False, with no change, if it describes another life of the agent."""
        described = _Description.parse(self._name, description)
        same = described.questions == self._known.questions
        if same:
            self._known = described
        return same

    def locate(self, entries: AddressList) -> tuple[bytes, npt.NDArray[np.uint64]]:
        """The token and the spans. An unknown address may be of a pool registered since."""
        try:
            return self._locate(entries)
        except kvferry.Error as error:
            if error.code != kvferry.Code.OUT_OF_RANGE:
                raise
        self.refresh()
        return self._locate(entries)

    def refresh(self) -> None:
        """Takes one round trip, and ends by the `timeout` option."""
        with self._agent.grant([]) as replies:
            question = replies.token + self._agent.info
            result = self.peer.write(self._known.questions, [], [], notice=question).wait()
            if result.ok:
                result = replies.expect().wait()
        if not result.ok:
            message = f"agent {self._name!r} did not describe its pools: {result.message}"
            raise kvferry.Error(message, result.code)
        self.reload(result.aux)

    def _locate(self, entries: AddressList) -> tuple[bytes, npt.NDArray[np.uint64]]:
        known = self._known
        spans = _spans(known.table, entries)
        if len(spans) == 0:  # Any grant will take a write of nothing.
            return next(iter(known.tokens.values()), b""), spans
        return known.tokens[int(spans[0, 0])], spans
