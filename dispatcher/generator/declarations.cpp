#include "keyway/dispatcher/generator/declarations.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/generator/cpp_types.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::generator {
namespace {

// C++'s keywords, the macros that could pass for names, and the handles' namespace.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq assert errno linux unix ops ";

std::string Identifier(std::string_view name) {
  return absl::StrCat(name, absl::StrContains(kReserved, absl::StrCat(" ", name, " ")) ? "_" : "");
}

// What tells a call with the first `count` arguments from any other.
std::string CallOf(const Declaration& declaration, std::size_t count) {
  std::string call = absl::StrCat(declaration.space, "::", declaration.function);
  for (std::size_t i = 0; i < count; ++i)
    absl::StrAppend(&call, ";", declaration.function_parameters[i].type);
  return call;
}

// C++ has defaults only for the last parameters.
void DropDefaultsBefore(std::size_t count, Declaration& declaration) {
  for (std::size_t i = 0; i < count; ++i) declaration.function_parameters[i].default_value.clear();
}

// C++ prefers a conversion to a built-in number over any other. So `f(x, {2})` would call the
// overload for an int and not that for a list, and `f(x, 0.5)` would not call that for a Scalar.
void NarrowNumbers(const std::vector<Declaration*>& overloads) {
  for (std::size_t i = 0;; ++i) {
    std::vector<Declaration::Parameter*> rivals;
    for (Declaration* each : overloads) {
      if (i < each->function_parameters.size()) rivals.push_back(&each->function_parameters[i]);
    }
    if (rivals.empty()) return;
    const auto any = [&](auto test) { return std::any_of(rivals.begin(), rivals.end(), test); };
    if (!any([](auto* each) { return !IsBuiltInNumber(each->type) && !each->is_tensor; })) continue;
    const bool has_int = any([](auto* each) { return each->type == "std::int64_t"; });
    for (Declaration::Parameter* each : rivals) {
      if (!IsBuiltInNumber(each->type)) continue;
      each->condition = absl::Substitute(
          each->type == "bool"     ? "std::is_same_v<$0, bool>"
          : each->type != "double" ? "std::is_integral_v<$0> && !std::is_same_v<$0, bool>"
          : has_int                ? "std::is_floating_point_v<$0>"
                                   : "std::is_arithmetic_v<$0> && !std::is_same_v<$0, bool>",
          NumberAt(i));
    }
  }
}

}  // namespace

std::string NumberAt(std::size_t index) { return absl::StrCat("Number", index); }

std::string SpaceOf(const Schema& schema) {
  std::vector<std::string> names = absl::StrSplit(schema.name, "::");
  names.pop_back();
  return absl::StrJoin(
      names, "::", [](std::string* text, const auto& each) { *text += Identifier(each); });
}

std::vector<std::string> NameHandles(const std::vector<Schema>& schemas) {
  std::vector<std::string> handles(schemas.size());
  std::set<std::string> taken;
  for (const bool has_overload : {false, true}) {
    for (std::size_t i = 0; i < schemas.size(); ++i) {
      const Schema& schema = schemas[i];
      if (schema.overload.empty() == has_overload) continue;
      const std::size_t start = schema.name.rfind(':') + 1;
      handles[i] = Identifier(
          absl::StrCat(schema.name.substr(start), has_overload ? "_" : "", schema.overload));
      while (!taken.insert(schema.name.substr(0, start) + handles[i]).second) handles[i] += '_';
    }
  }
  return handles;
}

Declaration Declare(Schema schema, std::string handle, const CppTypes& types) {
  if (!schema.has_signature)
    throw Error("this is only a name. Give its arguments and its results.");
  Declaration out;
  const std::string name = schema.name.substr(schema.name.rfind(':') + 1);
  out.space = SpaceOf(schema);
  out.handle = std::move(handle);
  out.result = types.Result(schema);

  std::vector<Schema::Argument> arguments = schema.arguments;
  if (schema.variadic_arguments) arguments.push_back({"...", "rest", "", false});
  std::size_t outputs = 0;
  std::set<std::string> taken;  // A schema may give two arguments one name.
  for (const Schema::Argument& argument : arguments) {
    std::string parameter = Identifier(argument.name);
    while (!taken.insert(parameter).second) parameter += '_';
    // A reference that is written to cannot have a temporary for its default.
    const bool has_default = !argument.default_value.empty() && !argument.IsWritten();
    out.parameters.push_back({types.Parameter(argument), std::move(parameter),
                              has_default ? types.Default(argument) : "",
                              argument.PlainType() == "Tensor"});
    const bool is_output = argument.keyword_only && argument.IsWritten();
    std::vector<Declaration::Parameter>& order = out.function_parameters;
    order.insert(is_output ? order.begin() + static_cast<std::ptrdiff_t>(outputs++) : order.end(),
                 out.parameters.back());
  }
  // Under the same name, a call with a tensor that is not const could write to it by mistake.
  out.function = Identifier(outputs > 0 && !absl::EndsWith(name, "_out") ? name + "_out" : name);
  out.schema = std::move(schema);
  return out;
}

void SeparateOverloads(std::vector<Declaration>& declarations) {
  // An operator with no overload's name has the first claim, to its own name and to its defaults.
  std::vector<Declaration*> order;
  order.reserve(declarations.size());
  for (Declaration& each : declarations) order.push_back(&each);
  std::stable_partition(order.begin(), order.end(),
                        [](const Declaration* each) { return each->schema.overload.empty(); });
  std::set<std::string> calls;
  for (Declaration* each : order) {
    while (!calls.insert(CallOf(*each, each->function_parameters.size())).second)
      each->function =
          absl::StartsWith(each->function, each->handle) ? each->function + "_" : each->handle;
  }
  std::map<std::string, std::vector<Declaration*>> by_name;
  for (Declaration* each : order) {
    std::size_t required = each->function_parameters.size();
    while (required > 0 && !each->function_parameters[required - 1].default_value.empty() &&
           calls.insert(CallOf(*each, required - 1)).second)
      --required;
    DropDefaultsBefore(required, *each);
    by_name[CallOf(*each, 0)].push_back(each);
  }
  for (const auto& [name, overloads] : by_name) NarrowNumbers(overloads);
}

}  // namespace keyway::generator
