// Spells the types and the defaults of schemas in C++.

#ifndef KEYWAY_DISPATCHER_GENERATOR_CPP_TYPES_H_
#define KEYWAY_DISPATCHER_GENERATOR_CPP_TYPES_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::generator {

// Whether a C++ type is one that `int`, `float` or `bool` has by default.
bool IsBuiltInNumber(std::string_view type);

// It follows the rules of TypeMap, so that an operator has one signature whichever of the two
// defines it. Each method throws Error, with the option to add, for what is not mapped.
class CppTypes {
 public:
  std::string Parameter(const Schema::Argument& argument) const;
  std::string Result(const Schema& schema) const;
  // `argument` must have a default.
  std::string Default(const Schema::Argument& argument) const;

  // By a schema's name for the type. A name may end in '!', for one that has a write mark.
  std::map<std::string, std::string, std::less<>> types = {
      {"int", "std::int64_t"}, {"SymInt", "std::int64_t"}, {"float", "double"},
      {"SymFloat", "double"},  {"bool", "bool"},           {"SymBool", "bool"},
      {"str", "std::string"}};
  // By a name that is a default, such as `contiguous_format`, or by a type and a number, such as
  // `ScalarType.4`.
  std::map<std::string, std::string, std::less<>> values;
  // The template that a list is as an argument, such as "absl::Span". If empty, it is a vector.
  std::string span;

 private:
  bool IsSpan(std::string_view plain, bool is_argument) const;
  std::string Type(std::string_view plain, bool is_argument) const;
  std::string MarkedType(const Schema::Argument& argument, bool is_argument) const;
  std::string Value(std::string_view plain, const LooseValue& value, bool is_argument,
                    bool is_quoted) const;
};

}  // namespace keyway::generator

#endif  // KEYWAY_DISPATCHER_GENERATOR_CPP_TYPES_H_
