// Decides on the names and the signatures that stand for schemas in C++.

#ifndef KEYWAY_DISPATCHER_GENERATOR_DECLARATIONS_H_
#define KEYWAY_DISPATCHER_GENERATOR_DECLARATIONS_H_

#include <string>
#include <vector>

#include "keyway/dispatcher/generator/cpp_types.h"
#include "keyway/dispatcher/schema.h"

namespace keyway::generator {

// One operator's handle, and the function that calls it.
struct Declaration {
  struct Parameter {
    std::string type;
    std::string name;
    std::string default_value = {};
    bool is_tensor = false;
    // If not empty, the function deduces this number's type, and accepts it on this condition.
    std::string condition = {};
  };

  Schema schema;
  std::string space;   // The namespace, which may be empty.
  std::string handle;  // In `space`::ops.
  std::string function;
  std::string result;
  std::vector<Parameter> parameters;           // The handle's.
  std::vector<Parameter> function_parameters;  // The same, with the outputs first.
};

// The template parameter of the function's parameter at this index, if that has a condition.
std::string NumberAt(std::size_t index);

// The namespace for an operator's name, which may be empty.
std::string SpaceOf(const Schema& schema);

// A handle's name for each schema: "sum_dims" for sum.dims. If another has that, it gains an
// underscore. An operator with no overload's name has the first claim, and then the earlier one.
std::vector<std::string> NameHandles(const std::vector<Schema>& schemas);

// Throws Error if the schema is only a name, or has a type or a default that cannot be spelt.
Declaration Declare(Schema schema, std::string handle, const CppTypes& types);

// Keeps every call unambiguous. A function whose parameters are those of another of its name takes
// its handle's name instead, and one loses the defaults that would make it pass for another. A
// number that could capture an argument meant for another overload gets a condition.
void SeparateOverloads(std::vector<Declaration>& declarations);

}  // namespace keyway::generator

#endif  // KEYWAY_DISPATCHER_GENERATOR_DECLARATIONS_H_
