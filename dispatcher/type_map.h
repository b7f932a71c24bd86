// A framework's map from the types in schemas to its C++ types, for interpreters and bindings.
//
//   keyway::TypeMap types;
//   types.Add<Tensor>("Tensor");
//   keyway::Operator op = types.Define("nn::scale(Tensor self, *, float by=2) -> Tensor");
//   std::vector<keyway::OwnedValue> args = types.Complete(op, {tensor}, {{"by", 3}});
//   keyway::OwnedValue result = op.CallBoxed(args);

#ifndef KEYWAY_DISPATCHER_TYPE_MAP_H_
#define KEYWAY_DISPATCHER_TYPE_MAP_H_

#include <cstddef>
#include <functional>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/interpreter/mapped_type.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

// A plain value, whose const methods are safe on any thread. It must not be used once the code that
// added its types has been unloaded.
class TypeMap {
 public:
  // An argument that is given by name.
  using Keyword = std::pair<std::string_view, LooseValue>;

  // It starts with int64_t for `int`, double for `float`, bool for `bool` and std::string for
  // `str`, and the same for `SymInt` and its kin.
  TypeMap();

  // Maps a Schema::Argument::PlainType() to T. The types with one or two of `?` and `[]` after the
  // name follow, as std::optional and std::vector. For a T that carries keys, so do two to four
  // results of it, as a std::tuple. The latest mapping of a name is the one that Define uses.
  //
  // A parameter is a T if that is small and trivial, and otherwise a `const T&`. A parameter or a
  // result with a write mark is a `T&`. To have another, add the name with a '!' after it, as in
  // Add<const Tensor&>("Tensor!"). Other tuples go by one name, as "(Tensor, int)".
  template <class T>
  void Add(std::string_view name) {
    AddWithContainers<T>(std::string(name), nullptr);
  }

  // Maps a type that can also be made from a loose value, such as a Scalar from a number or an
  // enum from its name. `convert` takes a `const LooseValue&`, and returns std::optional<T>.
  template <class T, class Function>
  void Add(std::string_view name, Function convert) {
    AddWithContainers<T>(std::string(name), [convert](const LooseValue& value, void* to) {
      std::optional<T> converted = convert(value);
      if (!converted) return false;
      if (to != nullptr) ::new (to) T(*std::move(converted));
      return true;
    });
  }

  // Maps a name, and that name with a `?`, for arguments alone. It is for a view of what a result
  // must own: AddForArguments<absl::Span<const Tensor>>("Tensor[]"). A write mark does not make
  // such a parameter a reference.
  template <class T>
  void AddForArguments(std::string_view name) {
    for (const char* mark : {"", "!"}) {
      argument_types_.push_back(internal::MapType<T>(std::string(name) + mark, nullptr));
      argument_types_.push_back(
          internal::MapType<std::optional<T>>(std::string(name) + "?" + mark, nullptr));
    }
  }

  // Defines an operator, as a typed handle with the mapped signature would, so such a handle can
  // bind to it before or after. Throws for a type that is not mapped. It takes the registry's lock.
  Operator Define(std::string_view schema) const;

  // The arguments for op.CallBoxed, from these and the schema's defaults. An object that has its
  // parameter's very type is borrowed, unless it is a temporary. Anything else is converted, which
  // needs the parameter's type to have been added under some name. Throws Error, and names the
  // argument, if one is missing, unknown, given twice or does not fit.
  std::vector<OwnedValue> Complete(Operator op, const std::vector<LooseValue>& positional,
                                   const std::vector<Keyword>& keywords = {}) const;

  // Converts `value` likewise, and makes it the call's result. If the operator returns references,
  // `value` is not read: each is the argument that has its alias mark, or else what a redispatch
  // gave.
  void SetResult(BoxedCall& call, const LooseValue& value) const;

 private:
  template <class T>
  void AddWithContainers(const std::string& name, internal::MappedType::Convert convert) {
    types_.push_back(internal::MapType<T>(name, std::move(convert)));
    if constexpr (!std::is_reference_v<T> && internal::IsSureToMove<internal::Bare<T>>()) {
      types_.push_back(internal::MapType<std::optional<T>>(name + "?", nullptr));
      types_.push_back(internal::MapType<std::vector<T>>(name + "[]", nullptr));
      AddBeneath<std::vector<std::optional<T>>>(name + "?[]");
      AddBeneath<std::optional<std::vector<T>>>(name + "[]?");
      AddBeneath<std::vector<std::vector<T>>>(name + "[][]");
      if constexpr (internal::CarriesKeys<T>() && !internal::kIsContainer<T>) {
        AddTuples<T>(name);
        AddTuples<T&>(name + "!");
      }
    }
  }

  template <class T>
  void AddTuples(const std::string& name) {
    const std::string two = "(" + name + ", " + name;
    AddBeneath<std::tuple<T, T>>(two + ")");
    AddBeneath<std::tuple<T, T, T>>(two + ", " + name + ")");
    AddBeneath<std::tuple<T, T, T, T>>(two + ", " + name + ", " + name + ")");
  }

  // A type that is added under this very name wins, whether that comes before or after.
  template <class T>
  void AddBeneath(std::string name) {
    types_.insert(types_.begin() + beneath_++, internal::MapType<T>(std::move(name), nullptr));
  }

  std::vector<internal::MappedType> types_;
  std::ptrdiff_t beneath_ = 0;  // How many of those AddBeneath has added.
  std::vector<internal::MappedType> argument_types_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_TYPE_MAP_H_
