"""Two hosts, as network namespaces, with three shaped links and one for `listen`."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from .hosts import Host
from .rows import Row
from .runner import RunError, Runner

_LINKS = ("link1", "link2", "link3")
# 12,288 bytes a token, so each request is 98 MB.
_JOB = "demo --json --model qwen2.5-0.5b --tokens 8000 --requests 4 -o insecure=on"


class Pair:
    def __init__(self, stack: contextlib.ExitStack, run: Runner) -> None:
        self._program = run.binaries / "cli/kvferry"
        self.prefill, self.decode = Host(stack), Host(stack)
        for number in range(len(_LINKS) + 1):
            link = f"link{number}"
            self.prefill.run(f"ip link add {link} type veth peer {link} netns {self.decode.pid}")
            for end, host in enumerate((self.prefill, self.decode), 1):
                host.run(f"ip address add 198.18.{number}.{end}/24 dev {link}")
                host.run(f"ip link set {link} up")
                host.run("ip link set lo up")
        self.await_carrier()

    @staticmethod
    def await_carrier() -> None:
        time.sleep(1.1)  # The kernel takes up to a second to report one.

    def shape(self, megabits: Sequence[int]) -> None:
        for link, rate in zip(_LINKS, megabits, strict=True):
            shaper = f"tbf rate {rate}mbit burst 256kb latency 50ms"
            self.prefill.run(f"tc qdisc replace dev {link} root {shaper}")

    def shape_first_link(self, megabits: int) -> None:
        """With a small burst, since a large one would let much of a short request through free."""
        shaper = f"tbf rate {megabits}mbit burst 96kb latency 50ms"
        self.prefill.run(f"tc qdisc replace dev {_LINKS[0]} root {shaper}")

    def run_on_first_link(
        self, job: str, prefill_flags: str, decode_flags: str
    ) -> dict[str, float]:
        return self._run(f"{job} -o devices={_LINKS[0]}", prefill_flags, decode_flags)

    def move(
        self,
        backend: str,
        links: Sequence[str],
        fault: Callable[[], object] | None = None,
        flags: str = "",
    ) -> dict[str, float]:
        job = f"{_JOB} --backend {backend} -o devices={','.join(links)} {flags}"
        return self._run(job, fault=fault)

    def _run(
        self,
        job: str,
        prefill_flags: str = "",
        decode_flags: str = "",
        fault: Callable[[], object] | None = None,
    ) -> dict[str, float]:
        """Runs a job on both hosts. The fault comes once 20 MiB have crossed the first link."""
        job = f"{self._program} {job}"
        before = self.prefill.bytes_sent(_LINKS[0])
        with (
            self.prefill.start(
                f"{job} {prefill_flags} --role prefill --listen 198.18.0.1:5555"
            ) as prefill,
            self.decode.start(
                f"{job} {decode_flags} --role decode --connect 198.18.0.1:5555"
            ) as decode,
        ):
            while fault and decode.poll() is None:
                if self.prefill.bytes_sent(_LINKS[0]) > before + (20 << 20):
                    fault()
                    break
                time.sleep(0.02)
            printed, errors = decode.communicate()
            prefill.communicate()
        report: dict[str, float] = json.loads(printed or "{}")
        if "failed" not in report:
            raise RunError(f"{job}: {errors.strip()[-1000:]}")
        return report

    def cut_first_link(self) -> None:
        self.decode.run(f"ip link set {_LINKS[0]} down")

    def reset_every_connection(self) -> None:
        # All but the one by which the two commands keep in step.
        if "ESTAB" not in self.prefill.run("ss --kill --tcp not sport = :5555"):
            raise RunError("this kernel cannot reset a connection (CONFIG_INET_DIAG_DESTROY)")


def _measure(pair: Pair, backend: str, rounds: int) -> Iterator[Row]:
    rates: dict[str, list[float]] = {"one": [], "equal": [], "unequal": []}
    for _ in range(rounds):
        pair.shape((1000, 1000, 1000))
        rates["one"].append(pair.move(backend, _LINKS[:1])["gb_per_s"])
        rates["equal"].append(pair.move(backend, _LINKS)["gb_per_s"])
        pair.shape((1000, 500, 250))
        rates["unequal"].append(pair.move(backend, _LINKS)["gb_per_s"])
    one, equal, unequal = map(statistics.median, rates.values())
    basis = f"{equal:.3f} GB/s, against {one:.3f} on one link of 1 Gbit/s"
    yield Row(f"{backend}: three equal links", equal / one, "links", (">=", 2.7), basis)
    share = 100 * unequal / (1.75 * one)
    basis = f"{unequal:.3f} GB/s on links of 1, 0.5 and 0.25 Gbit/s"
    yield Row(f"{backend}: unequal links, of their sum", share, "%", (">=", 90), basis)

    pair.shape((1000, 1000, 1000))
    for name, fault in (("a reset", pair.reset_every_connection), ("a cut", pair.cut_first_link)):
        report = pair.move(backend, _LINKS, fault)
        basis = f"{report['transfer_seconds']:.1f} s in all"
        yield Row(f"{backend}: sessions failed by {name}", report["failed"], "", ("<=", 0), basis)
    pair.decode.run(f"ip link set {_LINKS[0]} up")
    pair.await_carrier()


def links(run: Runner) -> Iterator[Row]:
    """Rails over three shaped links between network namespaces; it needs root"""
    with contextlib.ExitStack() as stack:
        pair = Pair(stack, run)
        for backend in run.backends:
            if backend != "shm":
                yield from _measure(pair, backend, run.rounds)


def encrypted_link(run: Runner) -> Iterator[Row]:
    """Encryption on a link shaped to 5 Gbit/s between network namespaces; it needs root"""
    with contextlib.ExitStack() as stack:
        pair = Pair(stack, run)
        pair.shape((5000, 5000, 5000))
        rates: dict[str, list[float]] = {"off": [], "on": []}
        for _ in range(run.rounds):
            for encrypt, figures in rates.items():
                flags = f"-o secret=bench -o encrypt={encrypt}"
                figures.append(pair.move("tcp", _LINKS[:1], flags=flags)["gb_per_s"])
    plain, encrypted = map(statistics.median, rates.values())
    basis = f"{encrypted:.3f} against {plain:.3f} GB/s"
    yield Row("tcp: encrypted, of unencrypted", 100 * encrypted / plain, "%", (">=", 97), basis)
