"""Bazel 7's built-in CcInfo, under the name that rules_cc gives it."""

load(":built_in.bzl", "BuiltInCcInfo")

CcInfo = BuiltInCcInfo
