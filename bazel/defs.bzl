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

def keyway_library(name, copts = [], **kwargs):
    """A cc_library whose headers are included as keyway/<package>/<file>."""
    cc_library(
        name = name,
        copts = _COPTS + copts,
        include_prefix = "keyway/" + native.package_name(),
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
