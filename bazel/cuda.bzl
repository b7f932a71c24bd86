"""Finds this machine's CUDA toolkit. Without one, @keyway_cuda is empty and all else still builds.

It looks in $CUDA_HOME or $CUDA_PATH if one is set, and otherwise beside nvcc and in /usr/local/cuda.
"""

visibility("//...")

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    textual_hdrs = glob(["include/**"], allow_empty = True),
    includes = ["include"],
)
"""

# A distribution's toolkit is in /usr/include. The C library's headers there must be left out, or they
# would come before the C++ library's of the same names.
_CUDA_PREFIXES = ("builtin_", "channel_", "cu", "device_", "driver_", "generated_", "host_", "library_", "surface_", "texture_", "vector_")

def _roots(ctx):
    for variable in ["CUDA_HOME", "CUDA_PATH"]:
        if ctx.os.environ.get(variable):
            return [ctx.os.environ[variable]]
    nvcc = ctx.which("nvcc")
    return ([str(nvcc.realpath.dirname.dirname)] if nvcc else []) + ["/usr/local/cuda"]

def _folder_with(ctx, root, folders, file):
    """The first of these folders that has the file, in any of the layouts that toolkits come in."""
    for prefix in ["", "extras/CUPTI/", "targets/x86_64-linux/", "targets/sbsa-linux/"]:
        for folder in folders:
            path = "%s/%s%s" % (root, prefix, folder)
            if ctx.path(path + "/" + file).exists:
                return path
    return ""

def _cuda_repository_impl(ctx):
    found = {"CUDART_DIR": "", "CUPTI_DIR": "", "HAS_CUPTI": False, "NVCC": ""}
    for root in _roots(ctx):
        folders = [_folder_with(ctx, root, ["include"], file) for file in ["cuda.h", "cupti.h"]]
        if not all(folders):
            continue
        headers = {path.basename: path for folder in folders for path in ctx.path(folder).readdir()}
        for name, path in headers.items():
            if name in ["crt", "nvtx3"] or (name.endswith(".h") and name.startswith(_CUDA_PREFIXES)):
                ctx.symlink(path, "include/" + name)
        libraries = ["lib64", "lib", "lib/x86_64-linux-gnu"]
        found["HAS_CUPTI"] = True
        found["CUPTI_DIR"] = _folder_with(ctx, root, libraries, "libcupti.so")
        found["CUDART_DIR"] = _folder_with(ctx, root, libraries, "libcudart_static.a")
        if found["CUDART_DIR"] and ctx.path(root + "/bin/nvcc").exists:
            found["NVCC"] = root + "/bin/nvcc"
        break
    ctx.file("BUILD.bazel", _BUILD)
    ctx.file("defs.bzl", "".join(["%s = %r\n" % item for item in found.items()]))

cuda_repository = repository_rule(
    implementation = _cuda_repository_impl,
    environ = ["CUDA_HOME", "CUDA_PATH"],
    configure = True,
)

cuda = module_extension(lambda _: cuda_repository(name = "keyway_cuda"))
