"""Builds a tool as C++17.

A user's --cxxopt does not reach the tools that a build runs, and Bazel 7 compiles those as C++14.
"""

visibility("//...")

_CXXOPT = "//command_line_option:cxxopt"

def _as_cxx17_impl(settings, _attr):
    options = settings[_CXXOPT]
    has_standard = any([option.startswith("-std=") for option in options])
    return {_CXXOPT: options if has_standard else options + ["-std=c++17"]}

_as_cxx17 = transition(implementation = _as_cxx17_impl, inputs = [_CXXOPT], outputs = [_CXXOPT])

def _cxx17_tool_impl(ctx):
    link = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = link, target_file = ctx.executable.binary, is_executable = True)
    return DefaultInfo(executable = link, runfiles = ctx.attr.binary[0][DefaultInfo].default_runfiles)

cxx17_tool = rule(
    implementation = _cxx17_tool_impl,
    attrs = {"binary": attr.label(cfg = _as_cxx17, executable = True, mandatory = True)},
    executable = True,
)
