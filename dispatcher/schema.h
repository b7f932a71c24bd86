// Operator schemas in PyTorch's syntax:
//
//   nn::add.out(Tensor self, Tensor other, *, float alpha=1, Tensor(a!) out) -> Tensor(a!)
//
// The C++ signature alone decides how an operator is called.

#ifndef KEYWAY_DISPATCHER_SCHEMA_H_
#define KEYWAY_DISPATCHER_SCHEMA_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/loose_value.h"

namespace keyway {

// A plain value.
struct Schema {
  struct Argument {
    // The type without annotations or sizes: "Tensor[]" for "Tensor(a!)[]", "int[]" for "int[2]".
    std::string PlainType() const;
    // The alias set that it starts in, such as "a" for "Tensor(a! -> b)"; or "" if it has none. An
    // argument and a result in one set may share memory.
    std::string Alias() const;
    // Whether it has a write mark, as "Tensor(a!)" does.
    bool IsWritten() const;
    // The default, if there is one. A name such as `contiguous_format` is a string, and the number
    // in `int[2] stride=1` is repeated. Throws Error if it is malformed.
    std::optional<LooseValue> Default() const;

    std::string type;           // With its alias annotation, as in "Tensor(a!)[]".
    std::string name;           // May be empty for a return.
    std::string default_value;  // As written; empty if there is none.
    bool keyword_only = false;  // After the `*`.
  };

  // Parses a schema or a bare name. Throws Error with the column at which it goes wrong.
  static Schema Parse(std::string_view text);

  // The schema in standard spacing, which Parse reads back.
  std::string ToString() const;

  std::string name;            // "nn::add"
  std::string overload;        // "out", or empty
  bool has_signature = false;  // False for a bare name, which leaves the rest empty.
  std::vector<Argument> arguments;
  std::vector<Argument> returns;
  bool variadic_arguments = false;  // The list ends in `...`.
  bool variadic_returns = false;

 private:
  class Parser;
  bool parenthesized_returns_ = false;  // Written `-> (T)` where `-> T` would do.
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_SCHEMA_H_
