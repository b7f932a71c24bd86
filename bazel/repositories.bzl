"""keyway's dependencies for WORKSPACE builds. MODULE.bazel declares the same for Bzlmod."""

load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")
load(":cuda.bzl", "cuda_repository")

# Boost.Stacktrace and the parts of Boost that it includes, with their archives' digests.
_BOOST = {
    "config": "sha256-E5C9efvycOQM/lrGuJn0qcTkcTm24XtMH394giraqfw=",
    "container_hash": "sha256-QV1qAbLYoHqzbb+eMaj+xvoOURhdEBWgh8FT3ijPq6U=",
    "core": "sha256-BES3dBvPIPgP9qTRkakg9qupLSZzTIH6SB+P0KJ0tIc=",
    "predef": "sha256-2RROs8fZZZkeh5j8fpbV6oYpUb/8vboLiiOJL9XJn3w=",
    "stacktrace": "sha256-xhz8cbOfDFAEEIf+ZpOyivwJRje/bNm6HuAphm0ynIk=",
}

_LIBRARY = """
cc_library(
    name = "{name}",
    srcs = {srcs},
    textual_hdrs = glob({hdrs}),
    includes = ["{include}"],
    copts = {copts},
    deps = {deps},
    visibility = ["//visibility:public"],
)
"""

def _library(name, hdrs, include, srcs = "[]", copts = [], deps = []):
    return _LIBRARY.format(
        name = name,
        srcs = srcs,
        hdrs = hdrs,
        include = include,
        copts = copts,
        deps = deps,
    )

def _gcc_libbacktrace_impl(ctx):
    for file in ["include/backtrace.h", "libbacktrace.a"]:
        path = ctx.execute(["gcc", "-print-file-name=" + file]).stdout.strip()
        if not path.startswith("/"):
            fail("GCC's %s is missing: install g++, or declare @libbacktrace yourself" % file)
        ctx.symlink(path, file)
    ctx.file("BUILD.bazel", _library("libbacktrace", ["include/*"], "include", '["libbacktrace.a"]'))

# Upstream libbacktrace has no Bazel build and needs a configure step; GCC ships it ready-made.
_gcc_libbacktrace = repository_rule(_gcc_libbacktrace_impl, configure = True)

def _archive(name, path, strip_prefix, integrity, **kwargs):
    maybe(
        http_archive,
        name = name,
        url = "https://github.com/" + path,
        strip_prefix = strip_prefix,
        integrity = integrity,
        **kwargs
    )

# buildifier: disable=unnamed-macro
def keyway_dependencies():
    """Declares what the library needs. A repository that is already declared is kept."""

    # Earlier versions load Protobuf, and 0.2 needs a second step in the WORKSPACE file.
    _archive(
        "rules_cc",
        "bazelbuild/rules_cc/releases/download/0.1.5/rules_cc-0.1.5.tar.gz",
        "rules_cc-0.1.5",
        "sha256-uLkYqF+RRMAfbP4PReTyg4x0E5Yaj/I7wMbN+LsHo7Y=",
    )
    _archive(
        "bazel_skylib",
        "bazelbuild/bazel-skylib/releases/download/1.8.1/bazel-skylib-1.8.1.tar.gz",
        "",
        "sha256-UbUQWnYLNTdz+QTSu8XmZNCYf7ryImUWTeZdQ+kQ2Kw=",
    )
    _archive(
        "platforms",
        "bazelbuild/platforms/releases/download/1.1.0/platforms-1.1.0.tar.gz",
        "",
        "sha256-261KI6vMphceR7ee3FO9akEGejt1+eixBGVrRZ/yUEY=",
    )
    _archive(
        "abseil-cpp",
        "abseil/abseil-cpp/releases/download/20260107.1/abseil-cpp-20260107.1.tar.gz",
        "abseil-cpp-20260107.1",
        "sha256-QxTip8usicrCWi8jIocPND2BV5dWzv9/QxgDwskJAZU=",
    )
    _archive(
        "zlib",
        "madler/zlib/releases/download/v1.3.2/zlib-1.3.2.tar.gz",
        "zlib-1.3.2",
        "sha256-uzKaCizQJ00FUZ1hxmfAYuBpkNcuEl7i36jeZPARnRY=",
        build_file_content = _library("zlib", ["*.h"], ".", 'glob(["*.c"])', ["-DHAVE_UNISTD_H"]),
    )
    _archive(
        "simdjson",
        "simdjson/simdjson/releases/download/v4.6.0/singleheader.zip",
        "",
        "sha256-PN2bnt46LI8LebZXElotZAUtDiyrAeredzUWjuC1cKs=",
        build_file_content = _library("simdjson", ["simdjson.h"], ".", '["simdjson.cpp"]'),
    )
    _archive(
        "cli11",
        "CLIUtils/CLI11/archive/refs/tags/v2.6.2.tar.gz",
        "CLI11-2.6.2",
        "sha256-xuprLlYIs+qGF5mb1fR0IMcbLr243EdnwQNNHaV4VxE=",
    )
    for part, integrity in _BOOST.items():
        deps = ["@boost." + other for other in _BOOST if part == "stacktrace" and other != part]
        _archive(
            "boost." + part,
            "boostorg/%s/archive/refs/tags/boost-1.90.0.tar.gz" % part,
            part + "-boost-1.90.0",
            integrity,
            build_file_content = _library("boost." + part, ["include/**"], "include", deps = deps),
        )
    maybe(_gcc_libbacktrace, name = "libbacktrace")
    maybe(cuda_repository, name = "keyway_cuda")

# buildifier: disable=unnamed-macro
def keyway_dev_dependencies():
    """Declares what keyway's own tests and benchmarks need."""
    _archive(
        "googletest",
        "google/googletest/releases/download/v1.17.0/googletest-1.17.0.tar.gz",
        "googletest-1.17.0",
        "sha256-Zfq3AdmCnTjLd8FKzcQx0hCL/b+JeeQOuK5Wft8Qsnw=",
    )
    _archive(
        "google_benchmark",
        "google/benchmark/archive/refs/tags/v1.9.5.tar.gz",
        "benchmark-1.9.5",
        "sha256-ljE0HIK6xKKIvvlR+LJrQfaQIXlBhOzpafhHOXfqo0A=",
    )
