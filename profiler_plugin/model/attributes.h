// What a producer says about an event or a device beyond the fields that keyway understands, such
// as a kernel's grid. The values are typed, so that each output can write them in its own format.

#ifndef KEYWAY_PROFILER_PLUGIN_MODEL_ATTRIBUTES_H_
#define KEYWAY_PROFILER_PLUGIN_MODEL_ATTRIBUTES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace keyway::profiler::internal {

struct Attribute;
struct AttributeValue;

// Keys and values, in the order that the producer gave them.
using Attributes = std::vector<Attribute>;

// This is a class instead of an alias to avoid a bug in libstdc++ 12. That library assumes that a
// variant of only numbers, strings and vectors always holds a value, and crashes if copying such a
// variant runs out of memory.
struct AttributeList : std::vector<AttributeValue> {};

struct AttributeValue {
  using List = AttributeList;

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const AttributeValue& value) {
    return Hash::combine(std::move(hash), value.held);
  }

  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string, List,
               Attributes>
      held;
};

struct Attribute {
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Attribute& attribute) {
    return Hash::combine(std::move(hash), attribute.key, attribute.value);
  }

  std::string key;
  AttributeValue value;
};

inline bool operator==(const Attribute& a, const Attribute& b);
inline bool operator==(const AttributeValue& a, const AttributeValue& b) {
  return a.held == b.held;
}
inline bool operator==(const Attribute& a, const Attribute& b) {
  return a.key == b.key && a.value == b.value;
}

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_MODEL_ATTRIBUTES_H_
