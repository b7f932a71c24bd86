#!/usr/bin/env bash
# check_shipped.sh LIBKEYWAY KEYWAY_TRACE: fails if either lists a library that it takes no symbol
# from, or if the first exports anything that is not keyway's.
set -euo pipefail

names() { # names OPTION FILE
  nm -D --format=just-symbols --without-symbol-versions "$@" | sort -u
}

status=0
for binary in "$@"; do
  libraries=$(readelf -d "$binary" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
  for needed in $libraries; do
    path=$(ldd "$binary" | grep -F "$needed" | grep -o '/[^ ]*')
    [[ -n $(comm -12 <(names "$binary") <(names --defined-only "$path")) ]] && continue
    echo "$binary lists $needed, and uses nothing of it"
    status=1
  done
done
if names --defined-only "$1" | grep -vE '^(_Z(NK?|T[ISV]N)6keyway|keyway_)'; then
  echo "$1 exports those, which are not keyway's"
  status=1
fi
exit "$status"
