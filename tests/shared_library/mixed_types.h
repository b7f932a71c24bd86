// Types that compilers spell differently, for mixed_builds_test and its plugin.

#ifndef KEYWAY_TESTS_SHARED_LIBRARY_MIXED_TYPES_H_
#define KEYWAY_TESTS_SHARED_LIBRARY_MIXED_TYPES_H_

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "keyway/dispatcher/op.h"

namespace mixed {

inline namespace v1 {
enum class Inline : std::uint8_t { kOne };
}

template <class T, int kRank = 2>
struct Array {
  enum class Nested : std::uint8_t { kOne };
};

struct Named {
  std::string name;
};
struct StreamImpl;

using Awkward = int(int (*)(unsigned long, const std::vector<long>&) noexcept, void (*)() noexcept,
                    Inline, Array<unsigned long>::Nested, const Array<long>&, StreamImpl*,
                    const std::function<long(short)>&, std::variant<long, std::complex<float>>,
                    std::array<long, 2>, const std::map<int, long>&);

}  // namespace mixed

template <class T, int kRank>
struct keyway::ArgTraits<mixed::Array<T, kRank>> {
  static constexpr const char* kName = "Array";
};
template <>
struct keyway::ArgTraits<mixed::Named> {
  static constexpr const char* kName = "Named";
};

#endif  // KEYWAY_TESTS_SHARED_LIBRARY_MIXED_TYPES_H_
