// Schema::Argument: what the text of a type and of a default mean.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace {

struct TypeParts {
  std::string plain;
  std::string_view first_annotation;
  bool is_written = false;
  std::size_t list_size = 0;
};

// Whether a '(' that follows this text opens a list of types, and so is not an alias annotation.
bool OpensTypes(std::string_view before) {
  constexpr std::string_view kGenerics[] = {"Await", "Dict", "Future", "RRef", "Union"};
  const std::string_view word = before.substr(before.find_last_of("( ") + 1);
  return word.empty() || std::count(std::begin(kGenerics), std::end(kGenerics), word) > 0;
}

TypeParts SplitType(std::string_view type) {
  TypeParts parts;
  for (std::size_t at = 0; at < type.size(); ++at) {
    const char c = type[at];
    const bool is_annotation = c == '(' && !OpensTypes(parts.plain);
    const std::size_t end = is_annotation || c == '[' ? type.find(c == '[' ? ']' : ')', at) : at;
    if (end == std::string_view::npos) break;
    const std::string_view inside = type.substr(at + 1, end - at - 1);
    if (is_annotation) {
      if (parts.first_annotation.empty()) parts.first_annotation = inside;
      parts.is_written |= absl::StrContains(inside, '!');
    } else if (c == '[') {
      parts.plain += "[]";
      if (!absl::SimpleAtoi(inside, &parts.list_size)) parts.list_size = 0;
    } else if (!absl::ascii_isspace(c)) {
      parts.plain += c == ',' ? ", " : std::string(1, c);
    }
    at = end;
  }
  return parts;
}

// Each of the Take functions removes one value from the front of `text`, or returns nothing if the
// value is malformed.

std::optional<LooseValue> TakeString(std::string_view& text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
  std::string value;
  if (end >= text.size() || !absl::CUnescape(text.substr(1, end - 1), &value)) return std::nullopt;
  text.remove_prefix(end + 1);
  return LooseValue(value);
}

std::optional<LooseValue> TakeWord(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(",]) "));
  text.remove_prefix(word.size());
  std::int64_t integer = 0;
  double real = 0;
  if (word.empty()) return std::nullopt;
  if (word == "None") return LooseValue();
  if (word == "True" || word == "False") return LooseValue(word == "True");
  if (absl::SimpleAtoi(word, &integer)) return LooseValue(integer);
  return absl::SimpleAtod(word, &real) ? LooseValue(real) : LooseValue(word);
}

std::optional<LooseValue> TakeValue(std::string_view& text, int depth) {
  constexpr int kMaxDepth = 32;
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.empty() || depth > kMaxDepth) return std::nullopt;
  if (text[0] == '"' || text[0] == '\'') return TakeString(text);
  if (text[0] != '[' && text[0] != '(') return TakeWord(text);
  const std::string_view closer = text[0] == '[' ? "]" : ")";
  text = absl::StripLeadingAsciiWhitespace(text.substr(1));
  LooseValue list = LooseValue::List({});
  if (closer == ")") list.kind = LooseValue::Kind::kTuple;
  while (!absl::ConsumePrefix(&text, closer)) {
    std::optional<LooseValue> element = TakeValue(text, depth + 1);
    if (!element) return std::nullopt;
    list.elements.push_back(*std::move(element));
    text = absl::StripLeadingAsciiWhitespace(text);
    if (!absl::ConsumePrefix(&text, ",") && !absl::StartsWith(text, closer)) return std::nullopt;
    text = absl::StripLeadingAsciiWhitespace(text);
  }
  return list;
}

}  // namespace

std::string Schema::Argument::PlainType() const { return SplitType(type).plain; }

std::string Schema::Argument::Alias() const {
  const std::string_view annotation = SplitType(type).first_annotation;
  return std::string(
      absl::StripAsciiWhitespace(annotation.substr(0, annotation.find_first_of("!-"))));
}

bool Schema::Argument::IsWritten() const {
  return absl::StrContains(type, '!') && SplitType(type).is_written;
}

std::optional<LooseValue> Schema::Argument::Default() const {
  constexpr std::size_t kMaxRepeats = 1024;
  if (default_value.empty()) return std::nullopt;
  std::string_view rest = default_value;
  std::optional<LooseValue> value = TakeValue(rest, 0);
  const std::size_t size = SplitType(type).list_size;
  if (!value || !rest.empty() || size > kMaxRepeats) {
    throw Error(
        support::Concat("keyway: cannot read the default of '", support::Printable(name),
                        "'. Write None, True, False, a number, a name, a string or a list."));
  }
  const bool is_number =
      value->kind == LooseValue::Kind::kInt || value->kind == LooseValue::Kind::kFloat;
  if (size > 0 && is_number) return LooseValue::List(std::vector<LooseValue>(size, *value));
  return value;
}

}  // namespace keyway
