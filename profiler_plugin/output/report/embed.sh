#!/bin/sh
# embed.sh OUTPUT HTML CSS JS: writes the C++ file that defines what assets.h declares.
set -eu
output=$1
{
  echo '#include "keyway/profiler_plugin/output/report/assets.h"'
  for name in Html Css Js; do
    shift
    printf 'const std::string_view keyway::profiler::internal::kReport%s = R"keyway(' "$name"
    cat "$1"
    echo ')keyway";'
  done
} >"$output"
