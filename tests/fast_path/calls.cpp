// calls CASE COUNT: makes that many calls of one kind, for callgrind to count.

#include <cstdlib>
#include <string_view>

#include "keyway/bench/noop.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view which = argv[1];
  const bench::Tensor tensor = bench::MakeTensor(
      which == "layer" ? keyway::KeySet{bench::kCpu, bench::kLayer} : keyway::KeySet{bench::kCpu});
  const long count = std::strtol(argv[2], nullptr, 10);
  if (which == "pointer") {
    for (long i = 0; i < count; ++i) bench::noop_pointer(tensor, tensor);
  } else {
    const bench::Tensor other = tensor;
    for (long i = 0; i < count; ++i) bench::noop(tensor, other);
  }
}
