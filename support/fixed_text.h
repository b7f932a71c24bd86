#ifndef KEYWAY_SUPPORT_FIXED_TEXT_H_
#define KEYWAY_SUPPORT_FIXED_TEXT_H_

#include <array>
#include <charconv>
#include <cstddef>
#include <string_view>

namespace keyway::support {

// Builds text in the caller's buffer, for probes and signal handlers: it never allocates, locks or
// reads the locale. Text that does not fit is cut between characters, and ends in "...".
class FixedText {
 public:
  static constexpr std::string_view kEllipsis = "...";

  FixedText(char* buffer, std::size_t capacity) : buffer_(buffer), capacity_(capacity) {}

  // `text` goes in whole or not at all.
  FixedText& Add(std::string_view text);

  // As Printable and FormatDouble in text.h.
  FixedText& AddPrintable(std::string_view text);
  FixedText& AddDouble(double value);

  // AddPrintable of at most `most_bytes` of `text`, and then "..." if that is not all of it.
  FixedText& AddStartOf(std::string_view text, std::size_t most_bytes);

  template <class Int>
  FixedText& AddNumber(Int value, int base = 10) {
    std::array<char, 24> digits;
    const char* const end = std::to_chars(digits.begin(), digits.end(), value, base).ptr;
    return Add({digits.data(), static_cast<std::size_t>(end - digits.data())});
  }

  std::string_view view() const { return {buffer_, size_}; }

 private:
  char* buffer_;
  std::size_t capacity_;
  std::size_t size_ = 0;
  bool cut_ = false;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_FIXED_TEXT_H_
