#include "keyway/support/fixed_text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <string_view>

#include "keyway/support/text.h"

namespace keyway::support {

FixedText& FixedText::Add(std::string_view text) {
  if (cut_) return *this;
  cut_ = size_ + text.size() + kEllipsis.size() > capacity_;
  size_ += (cut_ ? kEllipsis : text).copy(buffer_ + size_, capacity_ - size_);
  return *this;
}

FixedText& FixedText::AddPrintable(std::string_view text) {
  while (!text.empty() && !cut_) {
    const Character c = FirstCharacter(text);
    if (c.valid && !ActsOnTerminal(c.code)) {
      Add(text.substr(0, c.size));
    } else if (c.code == '\n' || c.code == '\t') {
      Add(c.code == '\n' ? "\\n" : "\\t");
    } else {
      for (const char byte : text.substr(0, c.size)) {
        const unsigned value = static_cast<unsigned char>(byte);
        Add(value < 16 ? "\\x0" : "\\x").AddNumber(value, 16);
      }
    }
    text.remove_prefix(c.size);
  }
  return *this;
}

FixedText& FixedText::AddStartOf(std::string_view text, std::size_t most_bytes) {
  return AddPrintable(StartOf(text, most_bytes)).Add(text.size() > most_bytes ? kEllipsis : "");
}

FixedText& FixedText::AddDouble(double value) {
  std::array<char, 32> digits;
  const char* end = std::to_chars(digits.begin(), digits.end(), value).ptr;
  // A float that was widened would otherwise show its rounding: 0.10000000149011612.
  if (end - digits.data() >= 16 && std::abs(value) < 1e7 && static_cast<float>(value) == value) {
    end = std::to_chars(digits.begin(), digits.end(), static_cast<float>(value)).ptr;
  }
  return Add({digits.data(), static_cast<std::size_t>(end - digits.data())});
}

}  // namespace keyway::support
