"""Lets a test link a program again, with linkers and options of its own."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

def _link_line_impl(ctx):
    files = []
    words = []
    for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list():
        for library in linker_input.libraries:
            objects = library.pic_objects or [library.pic_static_library or library.static_library]
            files += objects
            words += [file.short_path for file in objects]
        words += linker_input.user_link_flags
    ctx.actions.write(ctx.outputs.out, " ".join(words))
    return DefaultInfo(runfiles = ctx.runfiles(files + [ctx.outputs.out]))

link_line = rule(
    doc = "Writes the objects and flags that `library` needs to `out`, and makes them runfiles.",
    implementation = _link_line_impl,
    attrs = {
        "library": attr.label(providers = [CcInfo], mandatory = True),
        "out": attr.output(mandatory = True),
    },
)
