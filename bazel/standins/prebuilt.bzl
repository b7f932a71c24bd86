"""A library that the conda environment provides. install.sh copies this file into each module."""

def prebuilt(name, libraries = [], deps = []):
    """Declares the module's headers, linked against `libraries` (file names)."""

    # Whether unused libraries are kept is left to the link. Bazel's default is to keep them, which a
    # test's shared libraries rely on, and what keyway ships asks for --as-needed.
    linkopts = ["-L@LIB@", "-Wl,-rpath,@LIB@", "-pthread"] + ["-l:" + library for library in libraries]

    # buildifier: disable=native-cc-library
    native.cc_library(
        name = name,
        srcs = ["empty.c"] if libraries else [],  # Or cc_shared_library would drop the linkopts.
        linkstatic = True,
        textual_hdrs = native.glob(["include/**"]),
        includes = ["include"],
        linkopts = ["'%s'" % option for option in linkopts] if libraries else [],
        deps = deps,
        visibility = ["//visibility:public"],
    )
