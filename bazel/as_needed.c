// Empty on purpose. See BUILD.bazel.
