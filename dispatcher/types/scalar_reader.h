#ifndef KEYWAY_DISPATCHER_TYPES_SCALAR_READER_H_
#define KEYWAY_DISPATCHER_TYPES_SCALAR_READER_H_

#include <cstdint>
#include <string_view>
#include <variant>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/string_ref.h"

namespace keyway::internal {

// Receives the description of a number or a string, and so needs only some of the methods.
class ScalarReader final : public ArgWriter {
 public:
  void None() override {}
  void Bool(bool value) override { scalar = value; }
  void Int(std::int64_t value) override { scalar = value; }
  void Unsigned(std::uint64_t value) override { scalar = value; }
  void Float(double value) override { scalar = value; }
  void String(StringRef value) override { scalar = std::string_view(value.data(), value.size()); }
  void Opaque(StringRef /*type_name*/) override {}
  void BeginList() override {}
  void EndList() override {}

  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string_view> scalar;

 private:
  void WriteTensor(StringRef /*dtype*/, const Extents& /*sizes*/,
                   const Extents& /*strides*/) override {}
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_TYPES_SCALAR_READER_H_
