// calls CASE COUNT: makes that many calls of one kind, for callgrind to count.

#include <cstdlib>
#include <string_view>

#include "keyway/bench/noop.h"
#include "keyway/dispatcher/operator.h"

[[gnu::noinline]] void CallPerBackend(const bench::Tensor& a, const bench::Tensor& b, long count) {
  for (long i = 0; i < count; ++i) bench::per_backend(a, b);
}

[[gnu::noinline]] void CallBoxed(const bench::Tensor& a, const bench::Tensor& b, long count) {
  const keyway::Operator op = bench::first;
  keyway::ResultRoom room;
  for (long i = 0; i < count; ++i) op.CallBoxed({a, b}, &room);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view which = argv[1];
  const bench::Tensor tensor = bench::MakeTensor(which == "layer" || which == "per_backend"
                                                     ? keyway::KeySet{bench::kCpu, bench::kLayer}
                                                     : keyway::KeySet{bench::kCpu});
  const long count = std::strtol(argv[2], nullptr, 10);
  if (which == "pointer") {
    for (long i = 0; i < count; ++i) bench::noop_pointer(tensor, tensor);
  } else if (which == "per_backend" || which == "boxed") {
    (which == "boxed" ? CallBoxed : CallPerBackend)(tensor, bench::Tensor(tensor), count);
  } else {
    const bench::Tensor other = tensor;
    for (long i = 0; i < count; ++i) bench::noop(tensor, other);
  }
}
