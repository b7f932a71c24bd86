"""The one part of Skylib that Bazel's own tools load in a WORKSPACE build."""

def bzl_library(name, srcs = [], deps = [], **kwargs):
    native.filegroup(name = name, srcs = srcs + deps, **kwargs)
