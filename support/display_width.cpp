// NOLINTBEGIN(modernize-deprecated-headers): the POSIX functions are declared only in these.
#include <locale.h>
#include <wchar.h>
// NOLINTEND(modernize-deprecated-headers)

#include <cstddef>

#include "keyway/support/text.h"

namespace keyway::support {

std::size_t DisplayWidth(char32_t code) {
  constexpr char32_t kFirstCombiningMark = 0x300;
  if (code < kFirstCombiningMark) return 1;

  // wcwidth knows Unicode only under a UTF-8 locale, which the program may not have chosen.
  // uselocale switches the calling thread alone, so the program never sees the change.
  static auto* const kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUtf8 == nullptr) return 1;
  auto* const previous = uselocale(kUtf8);
  const int width = wcwidth(static_cast<wchar_t>(code));
  uselocale(previous);
  return width < 0 ? 1 : static_cast<std::size_t>(width);  // Negative for an unassigned code.
}

}  // namespace keyway::support
