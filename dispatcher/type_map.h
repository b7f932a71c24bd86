// A framework's map from the types in schemas to its C++ types, for interpreters and bindings.
//
//   keyway::TypeMap types;
//   types.Add<Tensor>("Tensor");
//   keyway::Operator op = types.Define("nn::scale(Tensor self, *, float by=2) -> Tensor");
//   std::vector<keyway::OwnedValue> args = types.Complete(op, {tensor}, {{"by", 3}});
//   keyway::OwnedValue result = op.CallBoxed(args);

#ifndef KEYWAY_DISPATCHER_TYPE_MAP_H_
#define KEYWAY_DISPATCHER_TYPE_MAP_H_

#include <functional>
#include <new>
#include <optional>
#include <string>
#include <string_view>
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
  // `str`.
  TypeMap();

  // Maps a Schema::Argument::PlainType() to T. It also maps `name?` to std::optional<T> and
  // `name[]` to std::vector<T>. The latest mapping of a name is the one that Define uses.
  //
  // A parameter is a T if that is small and trivial, and otherwise a `const T&`. A parameter or a
  // result with a write mark is a `T&`. To have another, add the name with a '!' after it, as in
  // Add<const Tensor&>("Tensor!"). Several results go by one name, as "(Tensor, Tensor!)".
  template <class T>
  void Add(std::string_view name) {
    AddWithContainers<T>(std::string(name), nullptr);
  }

  // The same for a type that can also be made from a loose value, as a Scalar from a number or an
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

  // Defines an operator, as a typed handle with the mapped signature would, so such a handle can
  // bind to it before or after. Throws for a type that is not mapped. It takes the registry's lock.
  Operator Define(std::string_view schema) const;

  // The arguments for op.CallBoxed, from these and the schema's defaults. An object that has its
  // parameter's very type is borrowed, unless it is a temporary. Anything else is converted, which
  // needs the parameter's type to have been added under some name. Throws Error, and names the
  // argument, if one is missing, unknown, given twice or does not fit.
  std::vector<OwnedValue> Complete(Operator op, const std::vector<LooseValue>& positional,
                                   const std::vector<Keyword>& keywords = {}) const;

  // Converts `value` likewise, and makes it the call's result. If the operator returns a reference,
  // `value` is not read: the result is the argument that has its alias mark, or else what a
  // redispatch gave.
  void SetResult(BoxedCall& call, const LooseValue& value) const;

 private:
  template <class T>
  void AddWithContainers(const std::string& name, internal::MappedType::Convert convert) {
    types_.push_back(internal::MapType<T>(name, std::move(convert)));
    if constexpr (!std::is_reference_v<T> && internal::IsSureToMove<internal::Bare<T>>()) {
      types_.push_back(internal::MapType<std::optional<T>>(name + "?", nullptr));
      types_.push_back(internal::MapType<std::vector<T>>(name + "[]", nullptr));
    }
  }

  std::vector<internal::MappedType> types_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_TYPE_MAP_H_
