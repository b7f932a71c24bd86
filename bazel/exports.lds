/* libkeyway.so exports keyway alone, so that its Abseil never meets the framework's. */
{
  global:
    _ZN6keyway*;
    _ZNK6keyway*;
    _ZT[ISV]N6keyway*;
    keyway_*;
  local:
    *;
};
