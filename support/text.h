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

// At most `most_bytes` of `text`, cut between two characters.
std::string_view StartOf(std::string_view text, std::size_t most_bytes);

// Whether it is a control character, a line separator or a bidirectional override.
constexpr bool ActsOnTerminal(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

// `text` with those, and invalid UTF-8, spelt out as escapes.
std::string Printable(std::string_view text);

// `text` with invalid UTF-8 replaced by U+FFFD.
std::string ValidUtf8(std::string_view text);

// A JSON string literal. Invalid UTF-8 becomes U+FFFD, and what a terminal would act on is escaped.
std::string JsonString(std::string_view text);

// The terminal columns that a character or printable text takes, whatever the program's locale.
// On a system without the C.UTF-8 locale, every character counts as one column.
std::size_t DisplayWidth(char32_t code);
std::size_t DisplayWidth(std::string_view text);

// The shortest decimal that reads back as `value`, or as the float that it was widened from,
// whatever the locale.
std::string FormatDouble(double value);

// Whether an environment variable's value is blank, 0, off, false or no, in any letter case.
bool MeansOff(std::string_view value);

// `pattern` with each %p replaced by the process id.
std::string ExpandProcessId(std::string_view pattern);

// The system's words for an errno value.
std::string ErrorText(int error);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_TEXT_H_
