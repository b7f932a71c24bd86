workspace(name = "keyway")

load("//bazel:repositories.bzl", "keyway_dependencies", "keyway_dev_dependencies")

keyway_dependencies()

keyway_dev_dependencies()
