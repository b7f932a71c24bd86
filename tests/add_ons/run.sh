#!/usr/bin/env bash
# Builds two programs by hand against libkeyway.so, and runs them: the example that profiles ggml, and
# one with all that keyway-gen makes of PyTorch's schemas.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=bazel/conda.sh
source bazel/conda.sh
read -ra options <<<"${KEYWAY_BAZEL_OPTIONS:-}"
./bazelw build "${options[@]}" --noshow_progress //:shared //:keyway-gen 2>/dev/null
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ln -s "$PWD" "$work/keyway"
bin=$(realpath bazel-bin)
keyway=(-I"$work" -L"$bin" -lkeyway "-Wl,-rpath,$bin,--allow-shlib-undefined")

ggml=$(conda_env ggml 'llama.cpp=9222=cpu*')
cc -std=c99 -Wall -Wextra -Werror examples/ggml/profile.c -o "$work/profile" "${keyway[@]}" \
  -isystem "$ggml/include" -L"$ggml/lib" -lggml -lggml-base "-Wl,-rpath,$ggml/lib"
"$work/profile" | tee "$work/table"
for row in 'MUL_MAT +CPU +up +f32' 'MUL_MAT +CPU +down +q8_0' 'GELU +CPU +activation +f32'; do
  grep -qE "$row .* 20$" "$work/table"
done

if [[ -z ${KEYWAY_REFERENCE_DIR:-} ]]; then
  echo "PyTorch's schemas were not tried, since KEYWAY_REFERENCE_DIR is not set."
  [[ -z ${KEYWAY_REQUIRE_TOOLS:-} ]]
  exit
fi
tail -n +2 "$KEYWAY_REFERENCE_DIR/schemas.tsv" | cut -f1 >"$work/torch.txt"
types=(--type={Tensor=my::Tensor,Scalar=my::Scalar} --type={ScalarType,Layout,MemoryFormat}"=my::Mode")
for name in Any Device Generator Storage ... $(grep -oE '__torch__[A-Za-z0-9_.]*' "$work/torch.txt" | sort -u); do
  types+=("--type=$name=my::Other")
done
"$bin/dispatcher/generator/keyway-gen" "$work/torch.txt" "${types[@]}" --output="$work" \
  --include=keyway/tests/add_ons/tensor.h
cat >>"$work/torch.cpp" <<'END'
#include <iostream>
int main() {
  for (const std::string& problem : keyway::ValidateOperators()) std::cout << problem << "\n";
}
END
clang++-19 -std=c++17 -DNDEBUG -Wall -Wextra -Werror "$work/torch.cpp" -o "$work/torch" "${keyway[@]}"
"$work/torch" >"$work/problems"
if grep -v 'has no kernel.$' "$work/problems"; then false; fi
[[ $(wc -l <"$work/problems") == $(wc -l <"$work/torch.txt") ]]
echo "All $(wc -l <"$work/torch.txt") of PyTorch's schemas generate, compile and validate."
