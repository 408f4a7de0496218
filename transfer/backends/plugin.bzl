"""Finds the backends' folders, and gathers plugins in one folder."""

# buildifier: disable=unnamed-macro
def of_every_backend(suffix):
    """The file libkvferry_NAME`suffix` of each folder NAME below this one."""
    return [
        "//{0}/{1}:libkvferry_{1}{2}".format(native.package_name(), name, suffix)
        for name in native.subpackages(include = ["*"], exclude = ["testing"])
    ]

def _copy_here_impl(ctx):
    copies = []
    for source in ctx.files.srcs:
        copy = ctx.actions.declare_file(source.basename)
        ctx.actions.run_shell(
            inputs = [source],
            outputs = [copy],
            command = 'cp "$1" "$2"',
            arguments = [source.path, copy.path],
            mnemonic = "CopyPlugin",
            use_default_shell_env = True,
        )
        copies.append(copy)
    return [DefaultInfo(files = depset(copies), runfiles = ctx.runfiles(copies))]

copy_here = rule(
    _copy_here_impl,
    doc = "Copies files to this package's output folder, under the same names.",
    attrs = {"srcs": attr.label_list(allow_files = True)},
)
