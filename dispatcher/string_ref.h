#ifndef KEYWAY_DISPATCHER_STRING_REF_H_
#define KEYWAY_DISPATCHER_STRING_REF_H_

#include <cstddef>

#include "keyway/dispatcher/base/require_cxx17.h"

namespace keyway {

// A borrowed string, for parameters. It is made implicitly from a C string (null reads as empty),
// a std::string or a std::string_view, and spares the call-site headers <string_view>, which in
// C++20 is larger than all of them together.
class StringRef {
 public:
  constexpr StringRef(const char* data, std::size_t size) : data_(data), size_(size) {}
  constexpr StringRef(const char* text)  // NOLINT(google-explicit-constructor)
      : data_(text == nullptr ? "" : text), size_(__builtin_strlen(data_)) {}
  template <class String, class = typename String::traits_type>
  constexpr StringRef(const String& text)  // NOLINT(google-explicit-constructor)
      : data_(text.data()), size_(text.size()) {}

  constexpr const char* data() const { return data_; }
  constexpr std::size_t size() const { return size_; }

 private:
  const char* data_;
  std::size_t size_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_STRING_REF_H_
