"""Exposes the libraries of tools/env/readers.yml, which only the command and the tests need."""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "rapidjson",
    hdrs = glob(["include/rapidjson/**"]),
    includes = ["include"],
)

cc_library(
    name = "tokenizer",
    hdrs = glob(["include/boost/**"]),
    includes = ["include"],
)

cc_library(
    name = "cereal",
    hdrs = glob(["include/cereal/**"], exclude = ["include/cereal/external/**"]),
    includes = ["include"],
)

cc_library(
    name = "pfr",
    hdrs = glob(["include/boost/pfr/**"]),
    includes = ["include"],
)

cc_library(
    name = "zlib",
    srcs = ["libz.a"],
    hdrs = ["include/zconf.h", "include/zlib.h"],
    includes = ["include"],
)
"""

# Boost.PFR, and what Boost.Tokenizer includes. All of Boost would put 16,000 files in each sandbox.
_BOOST = [
    "assert",
    "assert.hpp",
    "config",
    "config.hpp",
    "cstdint.hpp",
    "detail",
    "exception",
    "pfr",
    "throw_exception.hpp",
    "token_functions.hpp",
    "type_traits",
]

def _readers_repository_impl(ctx):
    prefix = ctx.getenv("KVF_READERS")
    if not prefix:
        fail("KVF_READERS is not set: build with ./dev, or set it to the prefix of tools/env/readers.yml")
    for header in ["cereal", "rapidjson", "zconf.h", "zlib.h"] + ["boost/" + part for part in _BOOST]:
        ctx.symlink(prefix + "/include/" + header, "include/" + header)
    ctx.symlink(prefix + "/lib/libz.a", "libz.a")
    ctx.file("BUILD.bazel", _BUILD)

readers_repository = repository_rule(_readers_repository_impl)
