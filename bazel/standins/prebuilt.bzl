"""A library that the conda environment provides. install.sh copies this file into each module."""

def prebuilt(name, libraries = [], deps = []):
    """Declares the module's headers, linked against `libraries` (file names)."""

    # All are linked, since the linker cannot see which of them a test's shared libraries need.
    linkopts = ["-L@LIB@", "-Wl,-rpath,@LIB@", "-pthread", "-Wl,--push-state,--no-as-needed"]
    linkopts += ["-l:" + library for library in libraries] + ["-Wl,--pop-state"]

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
