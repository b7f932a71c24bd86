// absl::StrCat for the dispatcher's messages, which every program links and few ever print. A call
// site only passes the address of each part, where StrCat builds an object for each. That takes 16
// KB off a program.

#ifndef KEYWAY_SUPPORT_CONCAT_H_
#define KEYWAY_SUPPORT_CONCAT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace keyway::support {
namespace concat_internal {

enum Kind : unsigned char { kCString, kString, kView, kInteger };

template <class T>
constexpr Kind KindOf() {
  if constexpr (std::is_same_v<T, std::string>) {
    return kString;
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return kView;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) > 1) {
    return kInteger;
  } else {
    static_assert(std::is_same_v<std::decay_t<const T>, const char*> || std::is_same_v<T, char*>);
    return kCString;
  }
}

// Two bits for each part, the first part's lowest, below a bit that marks the end.
template <class... Parts>
inline constexpr std::uint64_t kKinds = 1;
template <class First, class... Rest>
inline constexpr std::uint64_t kKinds<First, Rest...> = (kKinds<Rest...> * 4) + KindOf<First>();

template <class T>
[[gnu::always_inline]] inline auto Pass(const T& part) {
  if constexpr (KindOf<T>() == kInteger) {
    return static_cast<std::int64_t>(part);
  } else if constexpr (KindOf<T>() == kCString) {
    return &part[0];
  } else {
    return &part;
  }
}

std::string Join(std::uint64_t kinds, ...);

}  // namespace concat_internal

// Each part is a string, a view, a C string or an integer that fits an int64_t.
template <class... Parts>
[[gnu::always_inline]] inline std::string Concat(const Parts&... parts) {
  static_assert(sizeof...(Parts) < 32);
  return concat_internal::Join(concat_internal::kKinds<Parts...>, concat_internal::Pass(parts)...);
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_CONCAT_H_
