// What a scope may carry beside its name, such as a request's id or a layer's name.

#ifndef KEYWAY_DISPATCHER_SCOPE_ARGUMENTS_H_
#define KEYWAY_DISPATCHER_SCOPE_ARGUMENTS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "keyway/dispatcher/string_ref.h"

namespace keyway {

// A name with a number or a text. It borrows both texts, and allocates nothing.
class ScopeArgument {
 public:
  enum class Kind : unsigned char { kInt, kUnsigned, kFloat, kString };

  ScopeArgument(StringRef name, StringRef text) : name_(name), text_(text), kind_(Kind::kString) {}
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ScopeArgument(StringRef name, Number number) : name_(name) {
    if constexpr (std::is_floating_point_v<Number>) {
      kind_ = Kind::kFloat;
      real_ = static_cast<double>(number);
    } else {
      kind_ = std::is_signed_v<Number> ? Kind::kInt : Kind::kUnsigned;
      bits_ = static_cast<std::uint64_t>(number);
    }
  }

  StringRef name() const { return name_; }
  Kind kind() const { return kind_; }

  // The value, each for its own kind.
  std::int64_t integer() const { return static_cast<std::int64_t>(bits_); }
  std::uint64_t unsigned_integer() const { return bits_; }
  double real() const { return real_; }
  StringRef text() const { return text_; }

 private:
  StringRef name_;
  StringRef text_ = "";
  std::uint64_t bits_ = 0;
  double real_ = 0;
  Kind kind_;
};

// A borrowed list of those, for a parameter: `{{"request", id}, {"model", name}}`.
class ScopeArguments {
 public:
  ScopeArguments() = default;
  ScopeArguments(const ScopeArgument* data, std::size_t size) : data_(data), size_(size) {}
  ScopeArguments(std::initializer_list<ScopeArgument> list)
      : ScopeArguments(list.begin(), list.size()) {}

  const ScopeArgument* begin() const { return data_; }
  const ScopeArgument* end() const { return data_ + size_; }
  bool empty() const { return size_ == 0; }

 private:
  const ScopeArgument* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_SCOPE_ARGUMENTS_H_
