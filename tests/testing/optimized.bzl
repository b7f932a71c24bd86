"""Gives a test a program built with -c opt, whatever the test itself is built with."""

def _opt_impl(_settings, _attr):
    return {"//command_line_option:compilation_mode": "opt"}

_opt = transition(
    implementation = _opt_impl,
    inputs = [],
    outputs = ["//command_line_option:compilation_mode"],
)

def _optimized_binary_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = program, target_file = ctx.executable.binary, is_executable = True)
    return DefaultInfo(executable = program)

_ATTRS = {"binary": attr.label(cfg = _opt, executable = True, mandatory = True)}

optimized_binary = rule(implementation = _optimized_binary_impl, attrs = _ATTRS, executable = True)
optimized_test = rule(implementation = _optimized_binary_impl, attrs = _ATTRS, test = True)
