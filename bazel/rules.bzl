"""Macros for protobuf messages, tests and shared libraries."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

def proto_lite_library(name, src, **kwargs):
    """Compiles one .proto file, without imports, for the lite runtime."""
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_generate",
        srcs = [src],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "$(location @conda//:bin/protoc) -I$$(dirname $<) --cpp_out=lite:$(RULEDIR) $<",
        tools = ["@conda//:bin/protoc"],
    )
    cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-w"],
        deps = ["@conda//:protobuf"],
        **kwargs
    )

def gtest(name, srcs, deps = [], copts = [], size = "small", **kwargs):
    """A GoogleTest binary. Its own sources are not optimised, to build quickly."""
    cc_test(
        name = name,
        srcs = srcs,
        size = size,
        copts = ["-O0"] + copts,
        deps = deps + ["@conda//:gtest_main"],
        **kwargs
    )

def shared_library(name, version_script, deps, linkopts = [], **kwargs):
    """A library that exports only what `version_script` lists.

    It carries its own C++ runtime, because a host process may have loaded an
    older one. The sanitizers need the shared runtime instead.
    """
    cc_binary(
        name = name,
        linkshared = True,
        additional_linker_inputs = [version_script],
        linkopts = linkopts + [
            "-Wl,-soname," + name,
            "-Wl,--version-script=$(location %s)" % version_script,
            "-Wl,-z,nodelete",
        ] + select({
            Label("//bazel:sanitized"): [],
            # The unwinder stays shared: a second one aborts on what abseil throws.
            "//conditions:default": ["-l:libstdc++.a", "-Wl,-z,defs"],
        }),
        deps = deps,
        **kwargs
    )
