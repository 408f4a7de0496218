"""Run by `./dev test rdma`. Each test boots a guest. This proves logic, never speed."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
KVFERRY = f"{os.environ['KVF_PREFIX']}/bin/kvferry"
TRANSPORTS = {"ucx": "ucx/rc_verbs", "ofi": "ofi/verbs"}
SETTINGS = {
    "KVFERRY_REQUIRE_RDMA": "on",
    "KVFERRY_INSECURE": "on",
    "KVFERRY_STAGING_SIZE": "16MiB",
    "KVFERRY_PEER_TIMEOUT": "20s",
    "UCX_MEM_BISTRO_GRACE_DURATION": "0",
}
# What the bundled libfabric has by itself. The test programs load an unchanged copy.
FOR_PLAIN_LIBFABRIC = {
    "FI_OFI_RXM_USE_SRX": "1",
    "FI_OFI_RXM_MSG_RX_SIZE": "512",
    "FI_OFI_RXM_SAR_LIMIT": "0",
    "FI_UNIVERSE_SIZE": "128",
}
ON_ONE_ADAPTER = {"KVFERRY_LISTEN": "192.0.2.1:0", "KVFERRY_DEVICES": "rxe0"}
each_backend = pytest.mark.parametrize("backend", TRANSPORTS)


def in_guest(script, status=0, **variables):
    finished = subprocess.run(
        ["timeout", "1500", ROOT / "testing/rdma/guest.sh", "bash", "-ec", script],
        cwd=ROOT,
        env=os.environ | SETTINGS | variables,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert finished.returncode == status, finished.stdout
    return finished.stdout


def reports(printed):
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def run_gtests(backend, *programs, **variables):
    script = "\n".join(
        f"LD_LIBRARY_PATH={shlex.quote(os.environ['KVF_LIBFABRIC'])} "
        f"bazel-bin/testing/{program} --gtest_filter='*/{backend}'"
        for program in programs
    )
    printed = in_guest(script, **FOR_PLAIN_LIBFABRIC, **variables)
    assert printed.count("[  PASSED  ]") == len(programs) and "] 0 tests" not in printed


@each_backend
def test_conformance(backend):
    run_gtests(backend, "conformance/data_path_test", "conformance/lifetime_test", **ON_ONE_ADAPTER)


@each_backend
def test_late_chunks_cut_cables_and_locked_memory(backend):
    run_gtests(backend, "rdma/verbs_test")


def test_a_late_chunk_that_ucx_writes_rather_than_reads():
    in_guest(
        "bazel-bin/testing/rdma/verbs_test --gtest_filter='*ALateChunk*/ucx' | grep '1 test.$'",
        UCX_RNDV_SCHEME="put_zcopy",
    )


@each_backend
def test_a_replay_on_the_default_rails(backend):
    lengths = [300, 17, 900, 64, 450, 1]
    trace = "".join(f'{{"input_length": {length}}}\n' for length in lengths)
    (report,) = reports(
        in_guest(
            f"printf %s {shlex.quote(trace)} | {KVFERRY} replay - --model qwen2.5-0.5b --json "
            f"--cache-size 32MiB --decode-tp 2 --backend {backend} -o listen=192.0.2.1:0"
        )
    )
    assert report["transport"] == TRANSPORTS[backend]
    assert report["bytes_verified"] == 12_288 * sum(lengths)


@each_backend
def test_chaos(backend):
    (report,) = reports(
        in_guest(
            f"{KVFERRY} chaos --json --backend {backend} --workers 2 --seconds 60 --patience 90 "
            "--faults cut,freeze,kill --cut port1 --cut port3 "
            "--host 192.0.2.1=rxe0,rxe2 --host 192.0.2.2=rxe1,rxe3 "
            "-o peer_timeout=4s -o timeout=20s"
        )
    )
    assert report["transport"] == TRANSPORTS[backend]
    assert min(report[key] for key in ("kills", "freezes", "cuts", "succeeded")) > 0


def test_ofi_names_the_variable_that_keeps_it_from_starting():
    demo = f"{KVFERRY} demo --backend ofi --model qwen2.5-0.5b"
    assert "max_cqe" in in_guest(demo, status=1, FI_UNIVERSE_SIZE="1024", **ON_ONE_ADAPTER)


def test_ofi_closes_without_a_crash_time_after_time():
    demo = f"{KVFERRY} demo --backend ofi --model qwen2.5-0.5b --requests 2 --tokens 50 --json"
    assert len(reports(in_guest(f"for _ in $(seq 15); do {demo}; done", **ON_ONE_ADAPTER))) == 15


@each_backend
def test_adapters_that_cannot_be_opened_are_skipped_and_the_fall_back_is_told(backend):
    options = f"--backend {backend} -o listen=192.0.2.1:0"
    demo = f"{KVFERRY} demo --model qwen2.5-0.5b --requests 2 --tokens 50 {options}"
    printed = in_guest(
        f"rm /dev/infiniband/uverbs[012]; {demo} --json; rm /dev/infiniband/uverbs3; "
        f"export KVFERRY_REQUIRE_RDMA=off; {demo} --json; {KVFERRY} doctor {options} || true"
    )
    assert [report["transport"] for report in reports(printed)] == [
        TRANSPORTS[backend],
        f"{backend}/tcp",
    ]
    for words in ("is reached over TCP", "RDMA fallback", "skipped, as it cannot be opened"):
        assert words in printed


def test_the_bundled_libfabric_patches_nothing():
    demo = f"{KVFERRY} demo --backend ofi --model qwen2.5-0.5b --requests 1 --tokens 50"
    printed = in_guest(f"{demo} 2>&1 | grep -i monitor", FI_LOG_LEVEL="info", **ON_ONE_ADAPTER)
    assert "Initializing memory monitor" in printed and "Starting memory monitor" not in printed
