#include "keyway/dispatcher/core/type_check.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

bool Fits(const KeptParameter& wanted, const Box& value) {
  return wanted.type.Is(value.type) &&
         (wanted.passing != Passing::kMutableRef || value.passing != Passing::kConstRef);
}

[[noreturn]] void FailMismatch(const Entry& entry, std::string_view place,
                               const KeptParameter& wanted, const Box& value) {
  const bool right_type = wanted.type.Is(value.type);
  FailCall(entry,
           support::Concat(place, " must be ",
                           right_type ? Show(wanted) : support::Printable(wanted.type.name),
                           ", but is ", right_type ? "const " : "",
                           value.type != nullptr ? support::Printable(value.type->name) : "void",
                           ".", ExplainNamesakes(wanted.type, KeepType(value.type))));
}

}  // namespace

void FailCall(const OperatorRecord& op, std::string_view problem) {
  throw Error(support::Concat("keyway: ", support::Printable(op.full_name), ": ", problem));
}

void Entry::FailExternal(Operator op) {
  FailCall(*Access::HeadOf(op)->record,
           "it is an external operator, and has no kernel here. Call it through its own runtime.");
}

void CheckArgumentIndex(const OperatorRecord& op, std::size_t index) {
  const std::size_t count = op.signature->parameters.size();
  if (index < count) return;
  FailCall(op, support::Concat("there is no argument ", index, "; it takes ", count, "."));
}

void CheckArgument(const Entry& entry, std::size_t index, const Box& value) {
  const KeptParameter& wanted = entry.signature->parameters[index];
  if (!Fits(wanted, value)) FailMismatch(entry, ShowArgument(entry, index), wanted, value);
  if (wanted.passing == Passing::kMutableRef && value.passing == Passing::kRvalueRef) {
    FailCall(entry, support::Concat(ShowArgument(entry, index),
                                    " is written to, so it cannot be a temporary."));
  }
}

void CheckResult(const Entry& entry, const Box& value) {
  const KeptParameter& wanted = entry.signature->result;
  if (!Fits(wanted, value)) FailMismatch(entry, "the result", wanted, value);
  if (wanted.is_reference() && wanted.passing != Passing::kRvalueRef &&
      value.passing == Passing::kRvalueRef) {
    FailCall(entry, "it returns a reference, so its result cannot be a temporary.");
  }
}

}  // namespace keyway::internal
