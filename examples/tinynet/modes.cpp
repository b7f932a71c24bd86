// Two layers that serve every operator with one boxed fallback each. IncludeKeys switches them on.

#include <cstddef>
#include <iostream>
#include <string>

#include "keyway/dispatcher/library.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

// Prints a line for each call, such as "tiny::relu(self=float[2, 3]) -> float[2, 3]".
void Log(keyway::BoxedCall& call) {
  std::string line = std::string(call.op().name()) + "(";
  for (std::size_t i = 0; i < call.args().size(); ++i) {
    line.append(i == 0 ? "" : ", ").append(call.op().arg_name(i));
    line.append("=").append(call.args()[i].ToString());
  }
  const keyway::ExcludeKeys only_the_outermost{kLogging};
  call.Redispatch();
  std::clog << line << ") -> " << call.result().ToString() << "\n";
}

// Rounds the float arguments to bfloat16. It ranks above Autograd, which therefore sees the casts.
void Autocast(keyway::BoxedCall& call) {
  const keyway::ExcludeKeys once{kAutocast};
  for (std::size_t i = 0; i < call.args().size(); ++i) {
    const keyway::ValueView argument = call.args()[i];
    if (argument.Is<Tensor>() && argument.As<Tensor>().dtype() == DType::kFloat) {
      call.SetArg(i, cast(argument.As<Tensor>(), DType::kBFloat16));
    }
  }
  call.Redispatch();
}

}  // namespace

KEYWAY_LIBRARY(tinynet_modes, lib) {
  lib.Fallback(kLogging, &Log);
  lib.Fallback(kAutocast, &Autocast);
  // Autocast skips these operators, which need full precision or write to an argument.
  for (const keyway::Operator op :
       {keyway::Operator(cast), {cross_entropy}, {copy_}, {blend_}, {scale_}, {add_out}}) {
    lib.Fallthrough(op, kAutocast);
  }
}

}  // namespace tinynet
