import os
import re
import shutil

import pytest
from outside import BACKENDS, CONDA, ROOT, TOOLS, run, run_bare, run_isolated

CC = os.environ["CC"]
REPLACEABLE = {"ucx": "libucp", "ofi": "libfabric"}


def binaries(prefix):
    return [prefix / "bin/kvferry", *sorted(prefix.glob("lib/**/*.so*"))]


def compile_with_pkg_config(prefix, compiler, source, *flags):
    found = run_bare(
        TOOLS / "bin/pkg-config",
        *("--cflags", "--libs", "kvferry"),
        PKG_CONFIG_PATH=prefix / "lib/pkgconfig",
    )
    program = source.with_suffix("")
    run(compiler, "-Wall", "-Werror", *flags, source, "-o", program, *found.split())
    return program


@pytest.fixture
def program(prefix, example):
    return compile_with_pkg_config(prefix, CC, example / "transfer.c", "-std=c99", "-pedantic")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_c_program_builds_with_pkg_config(program, backend):
    assert f"decode: OK, 16384 bytes over {backend}" in run_isolated(program, backend)


def test_a_c_program_builds_with_cmake(prefix, example):
    settings = {"PREFIX_PATH": prefix, "C_COMPILER": CC, "MAKE_PROGRAM": TOOLS / "bin/make"}
    defines = (f"-DCMAKE_{name}={value}" for name, value in settings.items())
    run(TOOLS / "bin/cmake", "-B", "build", *defines, cwd=example)
    run(TOOLS / "bin/cmake", "--build", "build", cwd=example)
    assert "decode: OK" in run_isolated(example / "build/transfer")


def test_a_cpp_program_keeps_its_own_runtime(prefix, tmp_path):
    source = tmp_path / "guest.cc"
    source.write_text("""
        #include <iostream>
        #include <kvferry.hpp>
        int main() {
          for (const std::string& backend : kvferry::BackendNames())
            kvferry::Agent(kvferry::Options{{"backend", backend}}).Close();
          try {
            const kvferry::Agent refused(kvferry::Options{{"bakend", "shm"}});
          } catch (const kvferry::Error& error) {
            std::cout << 0.5 << ' ' << error.code();
          }
        }
    """)
    built = compile_with_pkg_config(prefix, CONDA / "bin/g++", source, "-std=c++20")
    assert run_bare(built) == "0.5 3"


def test_the_command_runs_from_the_archive(prefix):
    run_isolated(prefix / "bin/kvferry", "demo")


def test_no_file_names_the_build_machine(prefix):
    paths = re.compile(b"|".join(re.escape(bytes(path)) for path in (CONDA.parent, ROOT)))
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert [path for path in files if paths.search(path.read_bytes())] == []


def test_every_binary_needs_only_the_archive_and_the_c_runtime(prefix):
    # libucm cannot stand alone: it takes two symbols from libucs, which loads it.
    shipped = [path for path in binaries(prefix) if not path.match("host-*/*")]
    shipped.remove(prefix / "lib/kvferry/libucm-kvferry.so.0")
    report = run_bare("ldd", "-r", *shipped)
    assert "not found" not in report
    # libfabric takes its settings from the plugin that loads it.
    undefined = re.findall(r"undefined symbol: (\w+).*/([^/]+)\)", report)
    assert undefined == [("kvferry_ofi_getenv", "libfabric-kvferry.so.1")]
    outside = {name for name, at in re.findall(r"(\S+) => (\S+)", report) if str(prefix) not in at}
    runtime = {"c", "dl", "gcc_s", "m", "pthread", "resolv", "rt", "util"}
    assert {name.split(".")[0].removeprefix("lib") for name in outside} <= runtime


def test_no_bundled_symbol_can_clash_with_the_hosts(prefix):
    listed = run(CONDA / "bin/nm", "--dynamic", "--defined-only", *binaries(prefix)[1:])
    names = set(re.findall(r"^\w+ [^A] ([^@\s]+)", listed, re.MULTILINE))
    foreign = {name for name in names if not re.search(r"^kvf|\.kvferry$", name)}
    # The plugin for the host's own UCX replaces these on purpose.
    replaced = {
        "ucs_socket_accept",
        "ucs_socket_server_init",
        "ucs_sockaddr_get_ifname",
        "ucs_netif_get_addr",
        "ucs_netlink_is_best_route",
    }
    assert "kvf_send" in names and foreign <= {"ucs_module_global_init", *replaced}


def test_ucx_finds_its_rdma_modules(program):
    report = run_bare(program, "ucx", LD_DEBUG="files")
    for module in ("libuct_ib", "libuct_ib_mlx5", "libuct_ib_efa"):
        assert len(re.findall(rf"calling init: .*/ucx/{module}\.so", report)) == 1


def test_every_shipped_package_has_its_licence(prefix):
    folder = prefix / "share/licenses/kvferry"
    listed = set(re.findall(r"^(\S+) \S+ \(\w+\): ", (folder / "THIRD_PARTY").read_text(), re.M))
    assert {"libabseil", "libfabric1", "libprotobuf-static", "rdma-core", "ucx", "zeromq"} <= listed
    assert {"libboost-headers", "rapidjson", "zlib"} <= listed
    assert [name for name in listed if not any((folder / name).iterdir())] == []
    assert "Apache License" in (folder / "LICENSE").read_text()


@pytest.mark.parametrize(("backend", "library"), REPLACEABLE.items())
def test_the_hosts_library_can_replace_the_bundled_one(prefix, program, backend, library):
    report = run_bare(
        program,
        backend,
        KVFERRY_PLUGIN_PATH=prefix / f"lib/kvferry/host-{backend}",
        LD_LIBRARY_PATH=CONDA / "lib",
        LD_DEBUG="files",
    )
    assert f"calling init: {CONDA}/lib/{library}.so" in report
    assert f"{library}-kvferry" not in report


@pytest.mark.parametrize(("backend", "library"), REPLACEABLE.items())
def test_a_missing_host_library_is_named(prefix, program, backend, library):
    if f"{library}.so" in run("/sbin/ldconfig", "-p"):
        pytest.skip(f"this machine has {library}")
    plugins = prefix / f"lib/kvferry/host-{backend}"
    message = run_bare(program, backend, KVFERRY_PLUGIN_PATH=plugins, status=1)
    assert f"{library}.so" in message and "install" in message


def test_a_missing_plugin_says_what_to_install_and_auto_does_without(prefix, example, tmp_path):
    without = shutil.ignore_patterns("libkvferry_ucx.so")
    trimmed = shutil.copytree(prefix, tmp_path / "trimmed", ignore=without, copy_function=os.link)
    built = compile_with_pkg_config(trimmed, CC, example / "transfer.c")
    message = run_bare(built, "ucx", status=1)
    assert "libkvferry_ucx.so" in message and "install" in message
    assert "decode: OK" in run_bare(built, "auto")
