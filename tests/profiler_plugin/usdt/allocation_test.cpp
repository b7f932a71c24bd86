// Run with the probes forced on.

#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

struct Witness {};
int descriptions = 0;

}  // namespace

template <>
struct keyway::ArgTraits<Witness> {
  static constexpr const char* kName = "Witness";
  static void Describe(const Witness& /*witness*/, ArgWriter& out) { out.Int(++descriptions); }
};

TEST(UsdtTest, FiringEveryProbeAllocatesNothing) {
  const keyway::Op<void(const std::vector<Tensor>&, double, const char*, Witness)> op{"u::op"};
  keyway::Library lib;
  lib.Default(op, [](auto&&...) {});
  const std::vector<Tensor> tensors(500, Cpu(0, {2, 3}));
  EXPECT_EQ(WarmAllocations([&] {
              const keyway::GraphScope graph(1, "a name that is too long for a short string");
              op(tensors, 0.1, "text\n", {});
            }),
            0U);
  EXPECT_EQ(descriptions, 101);
}
