#include "keyway/support/concat.h"

#include <cstdarg>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace keyway::support::concat_internal {

// NOLINTNEXTLINE(modernize-avoid-variadic-functions): one copy serves every list of types.
std::string Join(std::uint64_t kinds, ...) {
  std::string text;
  std::va_list parts;
  va_start(parts, kinds);
  for (; kinds > 1; kinds /= 4) {
    if (kinds % 4 == kCString) text += va_arg(parts, const char*);
    if (kinds % 4 == kString) text += *va_arg(parts, const std::string*);
    if (kinds % 4 == kView) text += *va_arg(parts, const std::string_view*);
    if (kinds % 4 == kInteger) absl::StrAppend(&text, va_arg(parts, std::int64_t));
  }
  va_end(parts);
  return text;
}

}  // namespace keyway::support::concat_internal
