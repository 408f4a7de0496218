"""The repositories that kvferry needs. None of them downloads anything."""

load(":conda.bzl", "conda_repository")
load(":cuda_toolkit.bzl", "cuda_repository")
load(":readers.bzl", "readers_repository")

def _forward(names):
    return "".join([
        "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(name)
        for name in names
    ])

_CC_RULES = ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]

# Bazel's own tools load these, and would fetch them if they were not defined.
_STAND_INS = {
    "bazel_skylib": {"bzl_library.bzl": "def bzl_library(**_kwargs):\n    pass\n"},
    "rules_cc": {
        "cc/defs.bzl": _forward(_CC_RULES),
    } | {"cc/%s.bzl" % rule: _forward([rule]) for rule in _CC_RULES},
    "rules_license": {
        "rules/license.bzl": "def license(name, **_kwargs):\n    native.filegroup(name = name)\n",
    },
    "rules_python": {"python/defs.bzl": _forward(["py_binary", "py_library", "py_test"])},
}

def _stand_in_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)
        ctx.file(path[:path.rfind("/") + 1] + "BUILD.bazel", "")

_stand_in = repository_rule(_stand_in_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def kvferry_repositories():
    """Defines each repository that the workspace has not defined already."""
    for name, files in _STAND_INS.items():
        if not native.existing_rule(name):
            _stand_in(name = name, files = files)
    conda_repository(name = "conda")
    cuda_repository(name = "cuda")
    readers_repository(name = "readers")
