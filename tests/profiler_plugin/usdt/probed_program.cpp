// What the tracers look at. With a file name, it first waits for that file to appear.

#include <unistd.h>

#include <cstdint>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"

struct Tensor {
  std::int64_t rows;
};

template <>
struct keyway::ArgTraits<Tensor> {
  static constexpr const char* kName = "Tensor";
  static void Describe(const Tensor& t, ArgWriter& out) { out.Tensor("float", {t.rows, 3}); }
};

namespace {

using I = std::int64_t;
keyway::Op<void(const Tensor&, I, const char*)> scale{
    "p::scale(Tensor self, int by, str mode) -> ()"};
keyway::Op<void(I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, I, double)> wide{"p::wide"};
keyway::Op<void()> fails{"p::fails"};

// On a page that the program never reads, far from any that the kernel would map along with others.
struct Cold {
  char before[1 << 18];
  char text[8];
  char after[1 << 18];
};
const Cold kCold = {"", "cold", ""};

}  // namespace

KEYWAY_LIBRARY(probed, lib) {
  lib.Default(scale, [](auto&&...) {});
  lib.Default(wide, [](auto&&...) { usleep(20'000); });
  lib.Default(fails, [] { throw keyway::Error("as it should"); });
}

int main(int argc, char** argv) {
  for (int waited = 0; argc > 1 && access(argv[1], F_OK) != 0; ++waited) {
    if (waited == 60'000) return 1;
    usleep(1000);
  }
  const keyway::GraphScope graph(4, "main");
  for (I i = 1; i <= 100; ++i) scale({2}, i, &kCold.text[0]);
  wide(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 0.5);
  try {
    fails();
  } catch (const keyway::Error&) {
    return 0;
  }
  return 1;
}
