#include "keyway/dispatcher/operator.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/dispatch.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/support/concat.h"

namespace keyway {
namespace {

using internal::Access;
using internal::Entry;
using internal::Passing;
using internal::Registry;
using internal::ValueAccess;

// A boxed call with more arguments than this allocates.
constexpr std::size_t kUsualCount = 16;

bool IsIdentical(const internal::TypeId& a, const internal::TypeId& b) {
  return ((a.portable_name ^ b.portable_name) | (a.full_name ^ b.full_name) |
          (a.layout ^ b.layout)) == 0;
}

std::optional<Operator> IfDefined(const Entry* entry) {
  if (entry == nullptr || entry->signature == nullptr) return std::nullopt;
  return Access::Make<Operator>(entry);
}

[[noreturn, gnu::cold]] void FailCount(const Entry& entry, std::size_t count) {
  FailCall(entry, support::Concat("it takes ", entry.arity, " argument(s), but was given ", count,
                                  ". It is ", entry.signature->text, "."));
}

// Checks the arguments, builds the Frame and dispatches it. For a new call, the arguments' keys and
// the thread's are added to `keys`. Any argument that the kernel consumes must already be an
// rvalue. `arguments` and `parameters` are scratch arrays with an element for each argument.
template <internal::Entrance kEntrance>
[[gnu::always_inline]] inline OwnedValue CallPrepared(const Entry& entry, KeySet keys,
                                                      const ValueView* args, ResultRoom* room,
                                                      void** arguments,
                                                      internal::Parameter* parameters) {
  const internal::KeptSignature& signature = *entry.signature;
  const internal::KeptParameter* const wanted = signature.parameters.data();
  const std::size_t count = entry.arity;
  for (std::size_t i = 0; i < count; ++i) {
    const internal::Box& box = Access::BoxOf(args[i]);
    const internal::TypeInfo* const type = box.type;
    // This lets the usual arguments through quickly, and CheckArgument decides on the others.
    if (__builtin_expect(type == nullptr || wanted[i].passing == Passing::kMutableRef ||
                             !IsIdentical(type->id, wanted[i].type.id),
                         0)) {
      CheckArgument(entry, i, box);
    }
    arguments[i] = box.address;
    parameters[i].type = type;
    parameters[i].ownership = box.ownership;
    // A small by-value argument is still the caller's own object here. A kernel copies it, but a
    // fallback could write to it, so it is marked const.
    const bool is_callers =
        wanted[i].passing == Passing::kCopy && box.passing != Passing::kRvalueRef;
    parameters[i].passing = is_callers ? Passing::kConstRef : wanted[i].passing;
    if (IsCall(kEntrance) && type->keys != nullptr) keys |= type->keys(arguments[i]);
  }
  if (IsCall(kEntrance)) keys = internal::WithAmbientKeys(keys);

  void* reference = nullptr;
  internal::Blocks block;
  if (signature.result_size > 0) {
    block = ValueAccess::Reserve(room, signature.result_size, signature.result_alignment);
  }
  const internal::Signature given{parameters, count, {}, nullptr};
  internal::Frame frame{
      arguments, &entry, &given, block ? block->values : static_cast<void*>(&reference), {}, {}};
#ifndef NDEBUG
  const internal::NestingCheck check({&entry, nullptr}, kEntrance, keys);
#endif
  if (!IsCall(kEntrance)) NoteReroute(frame, entry.WithoutFallthroughs(keys));
  Dispatch(frame, nullptr, keys, kEntrance);

  if (block == nullptr) {
    const bool is_const = signature.result.passing == Passing::kConstRef;
    return ValueAccess::Make({reference, frame.result_type, nullptr,
                              is_const ? Passing::kConstRef : Passing::kMutableRef},
                             nullptr, ValueAccess::Holding::kReference);
  }
  block->ownership = frame.result_ownership;
  block->count = 1;
  const internal::Box result{block->values, frame.result_type, frame.result_ownership,
                             Passing::kMutableRef};
  return ValueAccess::Make(result, std::move(block), ValueAccess::Holding::kValue);
}

// The general case of a boxed call, which allows any number of arguments. If the kernel consumes an
// argument that was not passed as an rvalue, it gets a copy, so that the caller's object is left
// intact.
template <internal::Entrance kEntrance>
[[gnu::noinline]] OwnedValue CallWithCopies(const Entry& entry, KeySet keys, const ValueView* args,
                                            ResultRoom* room) {
  absl::FixedArray<ValueView, kUsualCount> views(args, args + entry.arity);
  std::vector<OwnedValue> copies;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const internal::Box& box = Access::BoxOf(args[i]);
    if (!entry.signature->parameters[i].is_consumed() || box.passing == Passing::kRvalueRef)
      continue;
    CheckArgument(entry, i, box);
    if (!CanTransfer(box)) {
      FailCall(entry,
               support::Concat(ShowArgument(entry, i), " is consumed, and this value cannot be ",
                               "copied. Pass it with std::move, or pass value.As<T>()."));
    }
    views[i] = std::move(copies.emplace_back(ShallowCopy(box)));
  }
  absl::FixedArray<void*, kUsualCount> arguments(views.size());
  absl::FixedArray<internal::Parameter, kUsualCount> parameters(views.size());
  return CallPrepared<kEntrance>(entry, keys, views.data(), room, arguments.data(),
                                 parameters.data());
}

template <internal::Entrance kEntrance>
[[gnu::always_inline]] inline OwnedValue CallWithViews(const Entry& entry, KeySet keys,
                                                       const ValueView* args, std::size_t count,
                                                       ResultRoom* room) {
  if (count != entry.arity) FailCount(entry, count);
  if (count > kUsualCount || entry.signature->consumes_any)
    return CallWithCopies<kEntrance>(entry, keys, args, room);
  std::array<void*, kUsualCount> arguments;
  std::array<internal::Parameter, kUsualCount> parameters;
  return CallPrepared<kEntrance>(entry, keys, args, room, arguments.data(), parameters.data());
}

}  // namespace

std::string_view Operator::name() const { return head_->record->name; }
std::string_view Operator::full_name() const { return head_->record->full_name; }

std::string_view Operator::overload() const {
  return full_name().substr(std::min(name().size() + 1, full_name().size()));
}

const Schema& Operator::schema() const { return head_->record->schema.Parsed(full_name()); }

std::string_view Operator::arg_name(std::size_t index) const {
  CheckArgumentIndex(*head_->record, index);
  return head_->record->schema.ArgumentName(index);
}

std::string_view Operator::arg_type(std::size_t index) const {
  CheckArgumentIndex(*head_->record, index);
  return head_->record->signature->parameters[index].type.name;
}

bool Operator::writes_arg(std::size_t index) const {
  CheckArgumentIndex(*head_->record, index);
  return head_->record->signature->parameters[index].is_written() ||
         (index < schema().arguments.size() && schema().arguments[index].IsWritten());
}

std::string_view Operator::result_type() const {
  return head_->record->signature->result.type.name;
}

bool Operator::HasKernel(KernelPlace place) const {
  if (is_external()) return false;
  const Registry::Locked registry;
  const internal::Kernel* const kernel =
      Newest(Entry::Of(head_).registrations, internal::PlaceOf(place));
  return kernel != nullptr && !IsFallthrough(kernel);
}

const internal::DispatchTable& Operator::TableFor(const internal::Signature& signature) const {
  const Entry& entry = Entry::Of(*this);
  if (entry.signature->Matches(signature)) return entry;
  const Registry::Locked registry;
  const internal::KeptSignature& asked = Keep(signature);
  std::string detail;
  for (std::size_t i = 0; i < entry.arity && asked.parameters.size() == entry.arity; ++i) {
    const std::string actual = Show(entry.signature->parameters[i]);
    if (actual == Show(asked.parameters[i])) continue;
    detail = support::Concat(": ", ShowArgument(entry, i), " is ", actual, ", not ",
                             Show(asked.parameters[i]));
    break;
  }
  FailCall(entry, support::Concat("it is ", entry.signature->text, ", not ", asked.text, detail,
                                  ".", ExplainNamesakes(*entry.signature, asked)));
}

OwnedValue Operator::CallBoxed(const ValueView* args, std::size_t count, ResultRoom* room) const {
  return CallWithViews<internal::Entrance::kBoxedCall>(Entry::Of(*this), {}, args, count, room);
}

OwnedValue Operator::CallBoxed(std::vector<OwnedValue>& args, ResultRoom* room) const {
  const absl::FixedArray<ValueView, kUsualCount> views(args.begin(), args.end());
  return CallBoxed(views.data(), views.size(), room);
}

OwnedValue Operator::RedispatchBoxed(KeySet keys, const ValueView* args, std::size_t count,
                                     ResultRoom* room) const {
  return CallWithViews<internal::Entrance::kRedispatch>(Entry::Of(*this), keys, args, count, room);
}

OwnedValue Operator::RedispatchBoxed(KeySet keys, std::vector<OwnedValue>& args,
                                     ResultRoom* room) const {
  const absl::FixedArray<ValueView, kUsualCount> views(args.begin(), args.end());
  return RedispatchBoxed(keys, views.data(), views.size(), room);
}

std::vector<Operator> ListOperators() {
  std::vector<Operator> operators;
  const Registry::Locked registry;
  for (const Entry& entry : registry->entries()) {
    if (const auto op = IfDefined(&entry)) operators.push_back(*op);
  }
  std::sort(operators.begin(), operators.end(),
            [](Operator a, Operator b) { return a.full_name() < b.full_name(); });
  return operators;
}

std::optional<Operator> FindOperator(std::string_view full_name) {
  const Registry::Locked registry;
  return IfDefined(registry->Find(full_name));
}

std::vector<Operator> FindOverloads(std::string_view name) {
  std::vector<Operator> overloads;
  const Registry::Locked registry;
  for (const Entry& entry : registry->entries()) {
    if (entry.name != name) continue;
    if (const auto op = IfDefined(&entry)) overloads.push_back(*op);
  }
  return overloads;
}

}  // namespace keyway
