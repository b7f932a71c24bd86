// What nvtx_test runs. It never mentions NVTX.

#include <cstdint>
#include <cstdio>

#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/interest.h"
#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/scope.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"

int main() {
  static keyway::Op<void(const Tensor&, std::int64_t)> sum{"nn::sum(Tensor self, int dim) -> ()"};
  keyway::Library lib;
  lib.Default(sum, [](const Tensor&, std::int64_t) { leaf(); });
  if (!keyway::CurrentInterest().events) std::puts("nobody watches");

  const keyway::EventToken request =
      keyway::BeginScope("request", {}, {{"id", 42}, {"model", "m"}});
  const keyway::GraphScope graph(3, "g");
  sum(Cpu(0, {2, 3}), 1);
  keyway::EndEvent(request);
  for (const bool nests : {true, false})
    keyway::EndEvent(keyway::BeginOperator(keyway::DeclareOperator("host::op", "", {}, nests)));
}
