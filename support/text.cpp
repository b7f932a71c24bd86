#include "keyway/support/text.h"

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/support/fixed_text.h"

namespace keyway::support {
Character FirstCharacter(std::string_view text) {
  const auto byte = [text](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return {lead, 1, true};
  if (lead < 0xC2 || lead > 0xF4) return {0xFFFD, 1, false};

  const std::size_t size = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  // A narrower second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = 0x80;
  unsigned high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xF4) high = 0x8F;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size() || byte(i) < low || byte(i) > high) return {0xFFFD, i, false};
    code = (code << 6) | (byte(i) & 0x3FU);
  }
  return {code, size, true};
}

std::string_view StartOf(std::string_view text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  std::size_t size = 0;
  for (std::size_t next = 0; next <= most_bytes; next += FirstCharacter(text.substr(next)).size)
    size = next;
  return text.substr(0, size);
}

std::string ValidUtf8(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Character c = FirstCharacter(text);
    out += c.valid ? text.substr(0, c.size) : "\xEF\xBF\xBD";
    text.remove_prefix(c.size);
  }
  return out;
}

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const Character c = FirstCharacter(text);
    if (!c.valid) {
      out += "\xEF\xBF\xBD";
    } else if (ActsOnTerminal(c.code)) {
      absl::StrAppend(&out, "\\u", absl::Hex(static_cast<std::uint32_t>(c.code), absl::kZeroPad4));
    } else {
      if (c.code == '"' || c.code == '\\') out += '\\';
      out += text.substr(0, c.size);
    }
    text.remove_prefix(c.size);
  }
  return out + '"';
}

std::string Printable(std::string_view text) {
  std::string buffer((4 * text.size()) + FixedText::kEllipsis.size(), '\0');
  return std::string(FixedText(buffer.data(), buffer.size()).AddPrintable(text).view());
}

std::size_t DisplayWidth(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const Character c = FirstCharacter(text);
    width += DisplayWidth(c.code);
    text.remove_prefix(c.size);
  }
  return width;
}

std::string FormatDouble(double value) {
  std::array<char, 32> buffer;
  return std::string(FixedText(buffer.data(), buffer.size()).AddDouble(value).view());
}

[[gnu::cold]] bool MeansOff(std::string_view value) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value));
  return word.empty() || word == "0" || word == "off" || word == "false" || word == "no";
}

[[gnu::cold]] std::string ExpandProcessId(std::string_view pattern) {
  return absl::StrReplaceAll(pattern, {{"%p", absl::StrCat(getpid())}});
}

[[gnu::cold]] std::string ErrorText(int error) { return std::generic_category().message(error); }

}  // namespace keyway::support
