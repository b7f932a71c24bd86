"""keyway's public rule."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def _quoted(word):
    return "'%s'" % word.replace("'", "'\\''").replace("$", "$$")

def keyway_ops(name, schemas, types = {}, values = {}, span = None, includes = [], shards = 1, only = None, **kwargs):
    """A cc_library of what keyway-gen writes. For `ops.txt`, its header is `ops.h` in this package.

    Args:
      name: The library's name.
      schemas: A file with one schema on each line.
      types: The C++ type for each type of the schemas, as in {"Tensor": "my::Tensor"}.
      values: The C++ expression for each default that is a name.
      span: The template that a list is as an argument, such as "absl::Span". By default, a vector.
      includes: The headers that declare those.
      shards: How many files to compile.
      only: A CSV from `keyway-trace summary`. Only its operators are kept.
      **kwargs: Passed to cc_library. `deps` needs keyway's dispatcher, and the headers' libraries.
    """
    stem = schemas.split(":")[-1].split("/")[-1].rsplit(".", 1)[0]
    sources = ["%s_%d.cpp" % (stem, i) for i in range(shards)] if shards > 1 else [stem + ".cpp"]
    options = (
        ["--type=%s=%s" % each for each in types.items()] +
        ["--value=%s=%s" % each for each in values.items()] +
        ["--include=" + each for each in includes] +
        (["--span=" + span] if span else [])
    )
    tool = Label("//dispatcher/generator:tool")
    native.genrule(
        name = name + "_files",
        srcs = [schemas] + ([only] if only else []),
        outs = [stem + ".h"] + sources,
        cmd = " ".join(
            ["$(execpath %s) $(execpath %s) --output=$(RULEDIR) --shards=%d" % (tool, schemas, shards)] +
            (["--only=$(execpath %s)" % only] if only else []) +
            [_quoted(each) for each in options],
        ),
        tools = [tool],
        visibility = ["//visibility:private"],
        **{key: kwargs[key] for key in ("tags", "testonly") if key in kwargs}
    )

    # Nothing need refer to a shard for its operators to be defined.
    cc_library(name = name, srcs = sources, hdrs = [stem + ".h"], alwayslink = True, **kwargs)
