"""keyway's own C++ rules: the standard ones with the project's options."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

visibility("//...")

# keyway's own files always have exceptions, whatever the program around them is built with.
_COPTS = [
    "-fexceptions",
    "-frtti",
    # With these parts of UBSan, GCC 12 cannot compile Abseil's hash tables.
    "-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute",
    "-Wall",
    "-Wextra",
    # GCC 12's own std::stable_sort sets this off in clang, and a newer Abseil may too.
    "-Wno-deprecated-declarations",
]

def _joined_for_unity(name, srcs):
    """Returns `srcs`, with one generated file in place of the .cpp files where those are joined."""
    cpp = [src for src in srcs if src.endswith(".cpp")]
    if len(cpp) < 2:
        return srcs
    native.genrule(
        name = name + "_unity",
        srcs = cpp,
        outs = [name + "_unity.cpp"],
        # The #line directives keep the real files' names in errors and in the sanitizers' reports.
        # GCC then takes them for headers, and would warn about their private types.
        cmd = """printf '%s\\n' '#ifndef __clang__' '#pragma GCC diagnostic ignored "-Wsubobject-linkage"' '#endif' >$@
            for file in $(SRCS); do echo "#line 1 \\"$$file\\"" && cat "$$file"; done >>$@""",
        tags = ["manual"],
        visibility = ["//visibility:private"],
    )
    others = [src for src in srcs if src not in cpp]
    if native.package_name().startswith("profiler_plugin"):
        return others + [name + "_unity.cpp"]
    return others + select({Label("//bazel:unity"): [name + "_unity.cpp"], "//conditions:default": cpp})

def _optimization(goal):
    if not goal:
        return []
    return select({
        Label("//bazel:opt"): {"size": ["-Os"], "speed": []}[goal],
        "//conditions:default": ["-Og"],
    })

def keyway_library(name, srcs = [], copts = [], features = [], unity = True, optimize = None, **kwargs):
    """A cc_library whose headers are included as keyway/<package>/<file>.

    A library of the profiler is compiled as one file, which takes a third of the time. So is any
    other under //bazel:unity. Two of its files must therefore not define the same private name,
    unless `unity = False` keeps them apart.

    `optimize` is for the code that every program links: "speed" if calls run it, and otherwise
    "size". A debug build optimises both a little, since at -O0 an observed call takes twice the stack.
    """
    cc_library(
        name = name,
        srcs = _joined_for_unity(name, srcs) if unity else srcs,
        copts = _COPTS + copts + _optimization(optimize),
        features = features + select({Label("//bazel:parse_headers"): ["parse_headers"], "//conditions:default": []}),
        strip_include_prefix = "/",
        include_prefix = "keyway",
        **kwargs
    )

def keyway_binary(name, copts = [], **kwargs):
    """A cc_binary."""
    cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def keyway_test(name, deps = [], copts = [], size = "small", **kwargs):
    """A GoogleTest program made of <name>.cpp, unless `srcs` says otherwise."""
    kwargs.setdefault("srcs", [name + ".cpp"])
    cc_test(
        name = name,
        size = size,
        copts = _COPTS + copts,
        deps = deps + ["@googletest//:gtest", "@googletest//:gtest_main"],
        **kwargs
    )
