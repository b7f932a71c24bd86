#include "keyway/dispatcher/operator.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/ownership.h"
#include "keyway/dispatcher/runtime/registry.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/runtime/type_check.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/value.h"

namespace keyway {
namespace {

using internal::Access;
using internal::Entry;
using internal::Passing;
using internal::Registry;

std::optional<Operator> IfDefined(const Entry* entry) {
  if (entry == nullptr || entry->signature == nullptr) return std::nullopt;
  return Access::Make<Operator>(entry);
}

void CheckCallable(const Entry& entry) {
  if (entry.is_external)
    FailCall(entry, "it is an external operator. Call it through its own runtime.");
}

// Runs a boxed call whose arguments are ready.
OwnedValue Call(const Entry& entry, void** arguments, const internal::Parameter* parameters,
                KeySet argument_keys) {
  const internal::KeptSignature& signature = *entry.signature;
  void* reference = nullptr;
  internal::Storage storage;
  if (signature.result_size > 0) {
    storage = internal::AllocateStorage(signature.result_size, signature.result_alignment);
  }
  const internal::Signature given{parameters, entry.arity, {}, nullptr};
  void* const room = storage ? storage.get() : static_cast<void*>(&reference);
  internal::Frame frame{arguments, &entry, &given, room, {}, {}};
  const KeySet keys = internal::WithAmbientKeys(argument_keys);
#ifndef NDEBUG
  const internal::NestingCheck check({&entry, nullptr}, internal::Entrance::kBoxedCall, keys);
#endif
  Dispatch(frame, nullptr, keys, internal::Entrance::kBoxedCall);

  OwnedValue result;
  Access::BoxOf(Access::ViewOf(result)) = {
      storage ? storage.release() : reference, frame.result_type, frame.result_ownership,
      signature.result.passing == Passing::kConstRef ? Passing::kConstRef : Passing::kMutableRef};
  return result;
}

}  // namespace

std::string_view Operator::name() const { return Entry::Of(table_).name; }
std::string_view Operator::full_name() const { return Entry::Of(table_).full_name; }

std::string_view Operator::overload() const {
  return full_name().substr(std::min(name().size() + 1, full_name().size()));
}

Schema Operator::schema() const {
  if (is_external()) {
    // Another runtime's names need not be valid in a schema, so they are not parsed.
    Schema bare;
    bare.name = name();
    bare.overload = overload();
    return bare;
  }
  const internal::KeptSchema& kept = Entry::Of(table_).schema;
  return Schema::Parse(kept.has_value() ? kept.text() : full_name());
}

std::string_view Operator::arg_name(std::size_t index) const {
  CheckArgumentIndex(Entry::Of(table_), index);
  return Entry::Of(table_).schema.ArgumentName(index);
}

std::string_view Operator::arg_type(std::size_t index) const {
  CheckArgumentIndex(Entry::Of(table_), index);
  return Entry::Of(table_).signature->parameters[index].type_name;
}

void Operator::CheckSignature(const internal::Signature& signature) const {
  const Entry& entry = Entry::Of(table_);
  CheckCallable(entry);
  if (entry.signature->Matches(signature)) return;
  const Registry::Locked registry;
  const internal::KeptSignature& asked = Keep(signature);
  std::string detail;
  for (std::size_t i = 0; i < entry.arity && asked.parameters.size() == entry.arity; ++i) {
    const std::string actual = Show(entry.signature->parameters[i]);
    if (actual == Show(asked.parameters[i])) continue;
    detail = absl::StrCat(": ", ShowArgument(entry, i), " is ", actual, ", not ",
                          Show(asked.parameters[i]));
    break;
  }
  FailCall(entry, absl::StrCat("it is ", entry.signature->text, ", not ", asked.text, detail, "."));
}

OwnedValue Operator::CallBoxed(const ValueView* args, std::size_t count) const {
  const Entry& entry = Entry::Of(table_);
  CheckCallable(entry);
  if (count != entry.arity) {
    FailCall(entry, absl::StrCat("it takes ", entry.arity, " argument(s), but was given ", count,
                                 ". It is ", entry.signature->text, "."));
  }
  constexpr std::size_t kUsualCount = 8;
  absl::FixedArray<void*, kUsualCount> arguments(count);
  absl::FixedArray<internal::Parameter, kUsualCount> parameters(count);
  std::vector<OwnedValue> copies;
  KeySet keys;
  for (std::size_t i = 0; i < count; ++i) {
    const internal::Box& box = Access::BoxOf(args[i]);
    CheckArgument(entry, i, box);
    const Passing passing = entry.signature->parameters[i].passing;
    arguments[i] = box.address;
    parameters[i] = {box.type, passing, box.ownership};
    keys |= args[i].keys();

    // The caller keeps what it did not pass as an rvalue, so a kernel that may change it gets a
    // copy.
    if (passing == Passing::kConstRef || passing == Passing::kMutableRef ||
        box.passing == Passing::kRvalueRef) {
      continue;
    }
    if (passing == Passing::kCopy) {
      parameters[i].passing = Passing::kConstRef;  // Kernels copy it, and fallbacks must not write.
    } else if (CanTransfer(box)) {
      arguments[i] = Access::BoxOf(Access::ViewOf(copies.emplace_back(args[i]))).address;
    } else {
      FailCall(entry,
               absl::StrCat(ShowArgument(entry, i), " is consumed, and this value cannot be ",
                            "copied. Pass it with std::move, or pass value.As<T>()."));
    }
  }
  return Call(entry, arguments.data(), parameters.data(), keys);
}

std::vector<Operator> ListOperators() {
  std::vector<Operator> operators;
  const Registry::Locked registry;
  for (const Entry& entry : registry->entries()) {
    if (const auto op = IfDefined(&entry); op && !op->is_external()) operators.push_back(*op);
  }
  std::sort(operators.begin(), operators.end(),
            [](Operator a, Operator b) { return a.full_name() < b.full_name(); });
  return operators;
}

std::optional<Operator> FindOperator(std::string_view full_name) {
  const Registry::Locked registry;
  return IfDefined(registry->Find(full_name));
}

std::optional<Operator> FindOperatorById(std::uint32_t id) noexcept {
  return IfDefined(Registry::FindDefined(id));
}

}  // namespace keyway
