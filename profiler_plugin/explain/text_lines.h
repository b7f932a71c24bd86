// Plain data as lines of text, for another process or a file. Numbers are never negative.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_TEXT_LINES_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_TEXT_LINES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace keyway::profiler::internal {

// A line is its kind and then its fields, with tabs between.
class LineWriter {
 public:
  template <class... Fields>
  void Write(std::string_view kind, const Fields&... fields) {
    absl::StrAppend(&text, kind, absl::StrCat("\t", Spell(fields))..., "\n");
  }
  std::string text;

 private:
  static std::string Spell(const std::string& field) { return absl::Utf8SafeCEscape(field); }
  static std::string Spell(double field) { return absl::StrFormat("%.3f", field); }
  template <class Whole>
  static std::string Spell(Whole field) {
    return absl::StrCat(static_cast<std::int64_t>(field));
  }
};

class LineReader {
 public:
  explicit LineReader(std::string_view line) : fields_(absl::StrSplit(line, '\t')) {}
  std::string_view kind() const { return fields_[0]; }

  // A field that is missing or makes no sense keeps its value.
  template <class... Fields>
  void Read(Fields&... fields) {
    ((++next_ < fields_.size() ? Take(fields_[next_], fields) : void()), ...);
  }

 private:
  static void Take(std::string_view text, std::string& field) {
    static_cast<void>(absl::CUnescape(text, &field));
  }
  static void Take(std::string_view text, double& field) {
    if (double number = 0; absl::SimpleAtod(text, &number) && number >= 0 && number < 1e18)
      field = number;
  }
  template <class Whole>
  static void Take(std::string_view text, Whole& field) {
    if (std::int64_t number = 0;
        absl::SimpleAtoi(text, &number) && number >= 0 && number < (std::int64_t{1} << 50))
      field = static_cast<Whole>(number);
  }

  std::vector<std::string_view> fields_;
  std::size_t next_ = 0;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_TEXT_LINES_H_
