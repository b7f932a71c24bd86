// Makes users' text safe to show. All functions are pure, and take any bytes.

#ifndef KEYWAY_SUPPORT_TEXT_H_
#define KEYWAY_SUPPORT_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace keyway::support {

struct Character {
  char32_t code;     // U+FFFD if the bytes are not valid UTF-8.
  std::size_t size;  // In bytes, at least one.
  bool valid;
};

// Decodes the first character of `text`, which must not be empty. An invalid one spans as many
// bytes as could have begun a valid one, as Unicode recommends.
Character FirstCharacter(std::string_view text);

// `text` with whatever a terminal would act on spelt out as an escape: control characters,
// bidirectional overrides and invalid UTF-8.
std::string Printable(std::string_view text);

// The terminal columns that a character or printable text takes, whatever the locale.
std::size_t DisplayWidth(char32_t code);
std::size_t DisplayWidth(std::string_view text);

// The shortest decimal that reads back as `value`, or as the float that it was widened from,
// whatever the locale.
std::string FormatDouble(double value);

// `pattern` with each %p replaced by the process id.
std::string ExpandProcessId(std::string_view pattern);

// The system's words for an errno value.
std::string ErrorText(int error);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_TEXT_H_
