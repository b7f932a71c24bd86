#include "keyway/dispatcher/runtime/type_check.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/signature.h"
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
           absl::StrCat(place, " must be ",
                        right_type ? Show(wanted) : support::Printable(wanted.type.name),
                        ", but is ", right_type ? "const " : "",
                        value.type != nullptr ? support::Printable(value.type->name) : "void", ".",
                        ExplainNamesakes(wanted.type, KeepType(value.type))));
}

}  // namespace

void FailCall(const Entry& entry, std::string_view problem) {
  throw Error(absl::StrCat("keyway: ", support::Printable(entry.full_name), ": ", problem));
}

void CheckArgumentIndex(const Entry& entry, std::size_t index) {
  if (index < entry.arity) return;
  FailCall(entry, absl::StrCat("there is no argument ", index, "; it takes ", entry.arity, "."));
}

void CheckArgument(const Entry& entry, std::size_t index, const Box& value) {
  const KeptParameter& wanted = entry.signature->parameters[index];
  if (!Fits(wanted, value)) FailMismatch(entry, ShowArgument(entry, index), wanted, value);
  if (wanted.passing == Passing::kMutableRef && value.passing == Passing::kRvalueRef) {
    FailCall(entry, absl::StrCat(ShowArgument(entry, index),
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
