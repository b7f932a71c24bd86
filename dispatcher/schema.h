// Operator schemas in PyTorch's syntax:
//
//   nn::add.out(Tensor self, Tensor other, *, float alpha=1, Tensor(a!) out) -> Tensor(a!)
//
// Types and defaults stay text: the C++ signature alone decides how an operator is called.

#ifndef KEYWAY_DISPATCHER_SCHEMA_H_
#define KEYWAY_DISPATCHER_SCHEMA_H_

#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/error.h"

namespace keyway {

// A plain value.
struct Schema {
  struct Argument {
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
