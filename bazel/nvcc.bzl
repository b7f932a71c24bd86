"""Compiles the example's and the tests' CUDA files with the toolkit's own nvcc."""

load("@keyway_cuda//:defs.bzl", "CUDART_DIR", "HAS_CUPTI", "NVCC")
load("@rules_cc//cc:defs.bzl", "cc_library")

visibility("//...")

# For target_compatible_with. Bazel reports such a target as skipped on a machine that lacks these.
NEEDS_CUPTI = [] if HAS_CUPTI else ["@platforms//:incompatible"]
NEEDS_NVCC = [] if NVCC else ["@platforms//:incompatible"]

def cuda_library(name, src, header_files, deps, **kwargs):
    """A library of one .cu file, which may include keyway's headers and `header_files`."""
    native.genrule(
        name = name + "_object",
        srcs = [src, "//dispatcher:header_files", "//profiler_plugin:header_files"] + header_files,
        outs = [name + ".pic.o"],
        cmd = " ".join([
            "include=$$(mktemp -d) && ln -s \"$$PWD\" \"$$include/keyway\" &&",
            "'%s' -std=c++17 -O2 -arch=sm_75 --extended-lambda -Xcompiler=-fPIC" % NVCC,
            "-I\"$$include\" -c $(location %s) -o $@ && rm -r \"$$include\"" % src,
        ]),
        target_compatible_with = NEEDS_NVCC,
        **kwargs
    )
    cc_library(
        name = name,
        srcs = [name + "_object"],
        linkopts = ["'%s/libcudart_static.a'" % CUDART_DIR, "-ldl", "-lrt", "-pthread"],
        linkstatic = True,
        deps = deps,
        alwayslink = True,
        **kwargs
    )
