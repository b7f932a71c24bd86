#include "keyway/dispatcher/type_map.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/interpreter/converter.h"
#include "keyway/dispatcher/interpreter/mapped_type.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/dispatcher/values/value_builder.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

using internal::Access;
using internal::Entry;
using internal::MappedType;
using internal::Passing;
using support::Printable;
using Types = std::vector<MappedType>;

template <class Test>
const MappedType* FindLatest(const Types& types, Test test) {
  const auto found = std::find_if(types.rbegin(), types.rend(), test);
  return found != types.rend() ? &*found : nullptr;
}

std::string MarkedName(const Schema::Argument& argument) {
  return argument.PlainType() + (argument.IsWritten() ? "!" : "");
}

// Finds the C++ type for a schema's type name. If a name such as "Tensor!" is not mapped itself, it
// means a mutable reference to the type of "Tensor".
MappedType LookUp(const Types& types, std::string_view name, const Schema& schema) {
  const auto find = [&](std::string_view wanted) {
    return FindLatest(types, [wanted](const MappedType& type) { return type.name == wanted; });
  };
  if (const MappedType* const exact = find(name)) return *exact;
  if (name.back() == '!') {
    MappedType written = LookUp(types, name.substr(0, name.size() - 1), schema);
    written.passing = Passing::kMutableRef;
    return written;
  }
  throw Error(support::Concat("keyway: cannot define ", Printable(schema.name),
                              ": no C++ type is mapped to '", Printable(name),
                              "'. Add one with TypeMap::Add."));
}

std::string ShowKind(const LooseValue& value) {
  constexpr const char* kNames[] = {"None",     "a bool", "",       "a float",
                                    "a string", "a list", "a tuple"};
  if (value.kind == LooseValue::Kind::kInt) return support::Concat(value.integer);
  if (value.kind == LooseValue::Kind::kObject) return Printable(value.object.type_name());
  return kNames[static_cast<int>(value.kind)];
}

// Returns `value` as the type `wanted`, converting it if need be. `place()` names the argument or
// the result for an error message.
template <class Place>
OwnedValue Fit(const Types& types, const Types& views, const Entry& entry,
               const internal::KeptType& wanted, const LooseValue& value, Place place) {
  const internal::Box& box = Access::BoxOf(value.object);
  if (value.kind == LooseValue::Kind::kObject && wanted.Is(box.type)) {
    if (box.passing == Passing::kRvalueRef) return ShallowCopy(box);
    return internal::ValueAccess::Make(box, nullptr, internal::ValueAccess::Holding::kReference);
  }
  const auto is_wanted = [&](const MappedType& type) { return wanted.Is(type.type); };
  const MappedType* mapped = FindLatest(types, is_wanted);
  if (mapped == nullptr) mapped = FindLatest(views, is_wanted);
  std::optional<OwnedValue> converted;
  if (mapped != nullptr) converted = Convert(value, *mapped->type, mapped->ownership, types);
  if (converted) return *std::move(converted);
  FailCall(entry,
           support::Concat(
               place(), " must be ", Printable(wanted.name), ", but is ", ShowKind(value),
               mapped != nullptr ? "." : ". To have it converted, add that type to the TypeMap."));
}

// Matches positional and keyword values to the operator's arguments. An argument that was not given
// is null.
std::vector<const LooseValue*> Arrange(const Entry& entry, const Schema& schema,
                                       const std::vector<LooseValue>& positional,
                                       const std::vector<TypeMap::Keyword>& keywords) {
  const auto& named = schema.arguments;
  const auto first_keyword =
      std::find_if(named.begin(), named.end(), [](const auto& a) { return a.keyword_only; });
  const std::size_t most =
      first_keyword != named.end() ? first_keyword - named.begin() : entry.arity;
  if (positional.size() > most) {
    FailCall(entry,
             support::Concat("it takes at most ", most, " argument(s) by position, but was given ",
                             positional.size(), "."));
  }
  std::vector<const LooseValue*> given(entry.arity);
  for (std::size_t i = 0; i < positional.size(); ++i) given[i] = &positional[i];
  for (const TypeMap::Keyword& keyword : keywords) {
    const auto found = std::find_if(named.begin(), named.end(),
                                    [&](const auto& a) { return a.name == keyword.first; });
    if (found == named.end()) {
      FailCall(entry, support::Concat("it has no argument '", Printable(keyword.first), "'. It is ",
                                      Printable(schema.ToString()), "."));
    }
    const auto index = static_cast<std::size_t>(found - named.begin());
    if (std::exchange(given[index], &keyword.second) != nullptr) {
      FailCall(entry, support::Concat(ShowArgument(entry, index), " was given twice."));
    }
  }
  return given;
}

// For each of the results, the argument that has its alias mark. Empty unless all have one.
std::vector<ValueView> AliasedArguments(const BoxedCall& call) {
  const Schema& schema = call.op().schema();
  std::vector<ValueView> aliased;
  for (const Schema::Argument& result : schema.returns) {
    const std::string alias = result.Alias();
    if (alias.empty()) return {};
    const auto found = std::find_if(schema.arguments.begin(), schema.arguments.end(),
                                    [&](const auto& each) { return each.Alias() == alias; });
    if (found == schema.arguments.end()) return {};
    aliased.push_back(call.args()[found - schema.arguments.begin()]);
  }
  return aliased;
}

// Returns false unless the operator returns a tuple of references that these arguments fit.
bool TryReturnReferences(const Types& types, const std::vector<ValueView>& arguments,
                         BoxedCall& call) {
  const internal::KeptType& wanted = Entry::Of(call.op()).signature->result.type;
  const MappedType* const tuple =
      FindLatest(types, [&](const MappedType& each) { return wanted.Is(each.type); });
  if (tuple == nullptr || tuple->type->kind != internal::TypeKind::kTuple ||
      !tuple->type->is_view || tuple->type->assemble == nullptr || tuple->ownership == nullptr)
    return false;
  std::vector<void*> parts;
  const internal::TypeInfo* const* element = tuple->type->elements;
  for (const ValueView argument : arguments) {
    const internal::Box& box = Access::BoxOf(argument);
    if (*element == nullptr || box.passing != Passing::kMutableRef ||
        !IsSameType(box.type, **element))
      return false;
    parts.push_back(box.address);
    ++element;
  }
  if (*element != nullptr) return false;
  call.SetResult(internal::ValueBuilder().Build(*tuple->type, tuple->ownership, [&](void* to) {
    tuple->type->assemble(to, parts.data(), parts.size());
  }));
  return true;
}

}  // namespace

TypeMap::TypeMap() {
  // Define uses the last type added under each name. The earlier ones are added so that Complete
  // can convert to them.
  Add<std::int32_t>("int");
  Add<float>("float");
  for (const char* name : {"int", "SymInt"}) Add<std::int64_t>(name);
  for (const char* name : {"float", "SymFloat"}) Add<double>(name);
  for (const char* name : {"bool", "SymBool"}) Add<bool>(name);
  Add<std::string_view>("str");
  Add<std::string>("str");
}

Operator TypeMap::Define(std::string_view schema_text) const {
  const std::string text(schema_text);
  const Schema schema = Schema::Parse(text);
  if (!schema.has_signature || schema.variadic_arguments || schema.variadic_returns) {
    throw Error(support::Concat("keyway: cannot define ", Printable(schema.name),
                                " from its schema alone. List all its arguments and results."));
  }
  std::vector<internal::Parameter> parameters;
  for (const Schema::Argument& argument : schema.arguments) {
    const std::string name = MarkedName(argument);
    const MappedType* const view =
        FindLatest(argument_types_, [&](const MappedType& each) { return each.name == name; });
    const MappedType type = view != nullptr ? *view : LookUp(types_, name, schema);
    parameters.push_back(
        {type.type, type.passing == Passing::kValue ? Passing::kConstRef : type.passing, nullptr});
  }
  internal::Signature signature{parameters.data(), parameters.size(), {}, nullptr};
  if (!schema.returns.empty()) {
    const std::string names = absl::StrJoin(
        schema.returns, ", ", [](std::string* out, const auto& one) { *out += MarkedName(one); });
    const MappedType type =
        LookUp(types_, schema.returns.size() == 1 ? names : "(" + names + ")", schema);
    signature.result = {type.type, type.passing, nullptr};
    if (type.passing == Passing::kCopy || type.passing == Passing::kValue) {
      if (type.ownership == nullptr) {
        throw Error(support::Concat("keyway: cannot define ", Printable(schema.name),
                                    ": its result cannot be moved."));
      }
      signature.result_ownership = type.ownership;
    }
  }
  return Access::Make<Operator>(
      &Bind(internal::Handle{&internal::kUnboundTable, text.c_str()}, signature));
}

std::vector<OwnedValue> TypeMap::Complete(Operator op, const std::vector<LooseValue>& positional,
                                          const std::vector<Keyword>& keywords) const {
  const Entry& entry = Entry::Of(op);
  const Schema& schema = op.schema();
  const std::vector<const LooseValue*> given = Arrange(entry, schema, positional, keywords);
  std::vector<OwnedValue> arguments;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto place = [&] { return ShowArgument(entry, i); };
    std::optional<LooseValue> default_value;
    if (given[i] == nullptr && i < schema.arguments.size())
      default_value = schema.arguments[i].Default();
    if (given[i] == nullptr && !default_value)
      FailCall(entry, place() + " is missing, and has no default.");
    arguments.push_back(Fit(types_, argument_types_, entry, entry.signature->parameters[i].type,
                            default_value ? *default_value : *given[i], place));
  }
  return arguments;
}

void TypeMap::SetResult(BoxedCall& call, const LooseValue& value) const {
  const Entry& entry = Entry::Of(call.op());
  if (entry.returns_void) return;
  const std::vector<ValueView> aliased = AliasedArguments(call);
  if (entry.signature->result.is_reference() && aliased.size() == 1)
    return call.SetResult(aliased[0]);
  if (aliased.size() > 1 && TryReturnReferences(types_, aliased, call)) return;
  if (entry.signature->result.is_reference()) {
    if (call.result().has_value()) return;
    FailCall(
        entry,
        "it returns a reference, but its schema does not say to what. Mark both, as Tensor(a!).");
  }
  call.SetResult(
      Fit(types_, {}, entry, entry.signature->result.type, value, [] { return "the result"; }));
}

}  // namespace keyway
