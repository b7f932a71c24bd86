#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/allocations.h"
#include "keyway/tests/testing/fixtures.h"

namespace {

keyway::Op<Tensor(const Tensor&, const std::vector<Tensor>&)> op{"alloc::op"};

TEST(AllocationTest, TheCounterCounts) {
  std::unique_ptr<int> kept;
  EXPECT_EQ(WarmAllocations([&] { kept = std::make_unique<int>(); }), 100U);
}

TEST(AllocationTest, AWarmCallAllocatesNothingOnAnyPath) {
  keyway::Library lib;
  lib.Kernel(op, kCpu, [](const Tensor&, const std::vector<Tensor>&) { return Tensor(); });
  lib.Kernel(op, kAutograd, [](keyway::KeySet keys, const Tensor& a, const std::vector<Tensor>& b) {
    return op.Redispatch(keys.Below(kAutograd), a, b);
  });
  lib.Fallback(kLogging, [](keyway::BoxedCall& call) { call.Redispatch(); });
  const Tensor tensor = Cpu(0, {2, 3});
  const std::vector<Tensor> list = {tensor, tensor};
  Tensor::copies = 0;
  const auto call = [&] {
    const keyway::GraphScope graph(1, "a name too long for a std::string's own buffer");
    op(tensor, list);
  };

  EXPECT_EQ(WarmAllocations(call), 0U);
  const keyway::IncludeKeys layer{kAutograd};
  EXPECT_EQ(WarmAllocations(call), 0U);
  const keyway::IncludeKeys fallback{kLogging};
  EXPECT_EQ(WarmAllocations(call), 0U);
  const auto one = keyway::AddCallbacks({});
  EXPECT_EQ(WarmAllocations(call), 0U);
  const auto two = keyway::AddThreadCallbacks({});
  EXPECT_EQ(WarmAllocations(call), 0U);
  EXPECT_EQ(Tensor::copies, 0);
}

TEST(AllocationTest, NorDoesABoxedCallWithRoomThatIsDeclinedOnItsBackend) {
  static keyway::Op<Tensor(const Tensor&, int)> boxed{"alloc::boxed"};
  keyway::Library lib;
  lib.Kernel(boxed, {kAutograd, kCpu}, [](keyway::BoxedCall& call) { call.Decline(); });
  lib.Kernel(boxed, kAutograd, [](const Tensor&, int) { return Tensor(); });
  const Tensor tensor({kAutograd, kCpu});
  keyway::ResultRoom room;
  EXPECT_EQ(WarmAllocations([&] { keyway::Operator(boxed).CallBoxed({tensor, 1}, &room); }), 0U);
}

}  // namespace
