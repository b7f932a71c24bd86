"""A file that defines CcInfo cannot also see the built-in one."""

BuiltInCcInfo = CcInfo  # buildifier: disable=native-cc-info
