"""The dispatcher's layers. docs/architecture.md draws them."""

load("//bazel:defs.bzl", "keyway_library")

visibility("//dispatcher/...")

# A layer may use only those before it.
LAYERS = ["base", "keys", "types", "values", "schema", "core", "events", "interpreter", "debug"]

# These may use every layer, and are no part of //:dispatcher.
ADD_ONS = ["bring_up", "c_api", "generator"]

def dispatcher_layer(name, api, inlined = [], exclude = [], optimize = "size", **kwargs):
    """A library of this folder's files, which only the later layers can see.

    Args:
      name: The layer, which is also the folder.
      api: The public headers in dispatcher/ that belong to the layer.
      inlined: The headers of this folder that public ones include, and that are therefore installed.
      exclude: Files of this folder that another target compiles.
      optimize: As for keyway_library.
      **kwargs: Passed to keyway_library.
    """
    public = ["//dispatcher:" + file for file in api]
    later = LAYERS[LAYERS.index(name) + 1:] + ADD_ONS
    keyway_library(
        name = name,
        srcs = native.glob(["*.cpp"], exclude = exclude),
        hdrs = native.glob(["*.h"], allow_empty = True) + public,
        optimize = optimize,
        visibility = ["//:__pkg__", "//dispatcher:__pkg__"] +
                     ["//dispatcher/%s:__pkg__" % layer for layer in later],
        **kwargs
    )
    native.filegroup(
        name = "installed_headers",
        srcs = inlined + public,
        visibility = ["//dispatcher:__pkg__"],
    )
