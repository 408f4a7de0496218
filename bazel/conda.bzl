"""Exposes the conda environment's libraries as cc_library targets."""

_HEADERS = [
    "CLI",
    "absl",
    "benchmark",
    "gmock",
    "google",
    "gtest",
    "nlohmann",
    "prometheus",
    "rdma",
    "sodium",
    "sodium.h",
    "ucp",
    "ucs",
    "uct",
    "utf8_range.h",
    "utf8_validity.h",
    "xxhash.h",
    "zmq.h",
    "zmq.hpp",
    "zmq_addon.hpp",
]

_LIBRARY = """
cc_library(
    name = "{name}",
    hdrs = glob({hdrs}, allow_empty = True),
    includes = ["include"],
    linkopts = {linkopts},
    deps = {deps},
)
"""

_NANOBIND = """
cc_library(
    name = "nanobind_{abi}",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["nanobind/include/**", "python_{abi}/**"]),
    textual_hdrs = glob(["nanobind/src/*", "nanobind/ext/**"], exclude = ["**/nb_combined.cpp"]),
    copts = ["-w", "-fno-strict-aliasing", "-ffunction-sections"],
    defines = ["NB_DOMAIN=kvferry"] + {defines},
    includes = ["nanobind/include", "nanobind/ext/robin_map/include", "python_{abi}"],
)
"""

def _nanobind(ctx, prefix):
    """A target for this environment's Python, and for each older one that a variable names."""
    ctx.symlink(prefix + "/lib/python3.12/site-packages/nanobind", "nanobind")
    ctx.symlink(prefix + "/include/python3.12", "python_abi3")
    build = _NANOBIND.format(abi = "abi3", defines = ["Py_LIMITED_API=0x030C0000"])
    for abi, version in (("310", "3.10"), ("311", "3.11")):
        older = ctx.getenv("KVF_PYTHON_" + abi)
        if older:
            ctx.symlink(older + "/include/python" + version, "python_" + abi)
            build += _NANOBIND.format(abi = abi, defines = [])
    return build

def _conda_repository_impl(ctx):
    prefix = ctx.os.environ.get("CONDA_PREFIX")
    if not prefix:
        fail("CONDA_PREFIX is not set: build with ./dev, or activate environment.yml")
    for header in _HEADERS:
        ctx.symlink(prefix + "/include/" + header, "include/" + header)
    ctx.symlink(prefix + "/bin/protoc", "bin/protoc")

    abseil = sorted([
        "-l" + path.basename[3:-3]
        for path in ctx.path(prefix + "/lib").readdir()
        if path.basename.startswith("libabsl_") and path.basename.endswith(".so")
    ])
    libraries = {
        "abseil": (["absl/**"], abseil, []),
        "benchmark": (["benchmark/**"], ["-lbenchmark"], []),
        "cli11": (["CLI/**"], [], []),
        "gtest": (["gmock/**", "gtest/**"], ["-lgmock", "-lgtest"], []),
        "gtest_main": ([], ["-lgmock_main"], [":gtest"]),
        "json": (["nlohmann/**"], [], []),
        "libfabric": (["rdma/**"], ["-lfabric"], []),
        "prometheus": (["prometheus/**"], ["-lprometheus-cpp-core"], []),
        "protobuf": (
            ["google/**", "utf8_*.h"],
            ["-l:libprotobuf-lite.a", "-l:libutf8_validity.a"],
            [":abseil"],
        ),
        "sodium": (["sodium/**", "sodium.h"], ["-lsodium"], []),
        "ucx": (["ucp/**", "ucs/**", "uct/**"], ["-lucp", "-lucs"], []),
        "xxhash": (["xxhash.h"], ["-l:libxxhash.a"], []),
        "zeromq": (["zmq*"], ["-lzmq"], []),
    }
    search = ["-Wl,--as-needed", "-L%s/lib" % prefix, "-Wl,-rpath,%s/lib" % prefix]
    build = 'package(default_visibility = ["//visibility:public"])\n'
    build += 'exports_files(["bin/protoc"])\n'
    for name, (headers, linkopts, deps) in libraries.items():
        build += _LIBRARY.format(
            name = name,
            hdrs = ["include/" + pattern for pattern in headers],
            linkopts = search + linkopts,
            deps = deps,
        )
    ctx.file("BUILD.bazel", build + _nanobind(ctx, prefix))

conda_repository = repository_rule(_conda_repository_impl, environ = ["CONDA_PREFIX"])
