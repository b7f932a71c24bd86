#include "keyway/profiler_plugin/trace_reader/json_stream.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/trace_reader/batch_reader.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kWindowBytes = std::size_t{512} << 10;
constexpr std::size_t kPadding = 128;  // simdjson may read past the end of its input.
constexpr std::size_t kMaxValueBytes = std::size_t{64} << 20;

// Finds the end of one JSON value, given a byte at a time. It tracks only strings and brackets, and
// validates nothing.
class ValueScanner {
 public:
  enum class Step : unsigned char {
    kGoOn,        // The value continues.
    kEndsAfter,   // This byte is the value's last.
    kEndsBefore,  // This byte is not part of the value, which has ended.
  };

  Step Feed(char c) {
    if (in_string_) {
      if (std::exchange(escaped_, false)) return Step::kGoOn;
      escaped_ = c == '\\';
      in_string_ = c != '"';
      return !in_string_ && depth_ == 0 ? Step::kEndsAfter : Step::kGoOn;
    }
    if (c == '"') in_string_ = true;
    if (c == '{' || c == '[') ++depth_;
    const bool closes = c == '}' || c == ']';
    if (depth_ == 0 && (closes || c == ',' || absl::ascii_isspace(c))) return Step::kEndsBefore;
    return closes && --depth_ == 0 ? Step::kEndsAfter : Step::kGoOn;
  }

  bool in_string() const { return in_string_; }
  std::size_t depth() const { return depth_; }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// The length of `text` through the last '}' that is followed by ",{", ignoring white space, or 0 if
// there is none. That is probably the end of an event, but could be inside one.
std::size_t LengthToLastBoundary(std::string_view text) {
  for (std::size_t open = text.rfind('{'); open != std::string_view::npos && open > 0;
       open = text.rfind('{', open - 1)) {
    std::string_view before = absl::StripTrailingAsciiWhitespace(text.substr(0, open));
    if (!absl::EndsWith(before, ",")) continue;
    before = absl::StripTrailingAsciiWhitespace(before.substr(0, before.size() - 1));
    if (absl::EndsWith(before, "}")) return before.size();
  }
  return 0;
}

// Takes `token` off the front of `text`, after any white space.
bool TakeToken(std::string_view& text, std::string_view token) {
  text = absl::StripLeadingAsciiWhitespace(text);
  return absl::ConsumePrefix(&text, token);
}

// Whether `text` starts with an object that has a "ph". That object may itself be damaged.
bool StartsEvent(std::string_view text) {
  constexpr std::size_t kMaxDepth = 16;
  ValueScanner scanner;
  for (std::size_t i = 0; i < std::min(text.size(), kWindowBytes) && scanner.depth() < kMaxDepth;
       ++i) {
    std::string_view rest = text.substr(i);
    if (!scanner.in_string() && scanner.depth() == 1 && absl::ConsumePrefix(&rest, "\"ph\"") &&
        TakeToken(rest, ":"))
      return true;
    if (scanner.Feed(text[i]) != ValueScanner::Step::kGoOn) break;
  }
  return false;
}

// The length of `text` up to the next event, or 0.
std::size_t LengthToNextEvent(std::string_view text) {
  for (std::size_t open = text.find('{', 1); open != std::string_view::npos;
       open = text.find('{', open + 1)) {
    const std::string_view before = absl::StripTrailingAsciiWhitespace(text.substr(0, open));
    if ((absl::EndsWith(before, ",") || absl::EndsWith(before, "}")) &&
        StartsEvent(text.substr(open)))
      return open;
  }
  return 0;
}

// The length of `text` up to the ']' that seems to end the events, or 0.
std::size_t LengthToEndOfEvents(std::string_view text) {
  for (std::size_t size = text.find('}') + 1; size != 0; size = text.find('}', size) + 1) {
    std::string_view rest = text.substr(size);
    if (TakeToken(rest, "]") && (TakeToken(rest, ",") || TakeToken(rest, "}") || rest.empty()))
      return size;
  }
  return 0;
}

}  // namespace

std::string_view ProblemOf(simdjson::error_code error, std::string_view value) {
  if (error == simdjson::DEPTH_ERROR) return "this value is nested past the limit of 128 levels";
  if (error == simdjson::UTF8_ERROR)
    return "the value that starts here is not UTF-8. Save it as that";
  return absl::StrContains(value, "NaN") || absl::StrContains(value, "Infinity")
             ? "the value that starts here is not valid JSON, which has no NaN or Infinity"
             : "the value that starts here is not valid JSON";
}

JsonStream::JsonStream(FileSource& file) : file_(file) {
  if (parser_.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) throw std::bad_alloc();
  Fill();
  const std::string_view start(&buffer_[at_], end_ - at_);
  if (absl::StartsWith(start, "\xEF\xBB\xBF")) at_ += 3;
  if (absl::StartsWith(start, "\xFF\xFE") || absl::StartsWith(start, "\xFE\xFF")) {
    Fail(0, "it is UTF-16. Save it as UTF-8");
  }
}

void JsonStream::Fail(std::uint64_t position, std::string_view problem) const {
  throw Error(file_.ErrorAt(position, problem));
}

bool JsonStream::Fill() {
  const std::size_t kept = end_ - at_;
  if (kept > kMaxValueBytes) Fail(position(), "this value is over the limit of 64 MiB");
  const std::size_t wanted = std::max(kWindowBytes, kept / 2);
  buffer_.resize(std::max(buffer_.size(), 1 + kept + wanted + kPadding));
  std::memmove(&buffer_[1], &buffer_[at_], kept);
  discarded_ += at_ - 1;
  at_ = 1;
  end_ = 1 + kept;

  const std::size_t count = file_.Read(&buffer_[end_], wanted);
  end_ += count;
  return count > 0;
}

int JsonStream::Peek() {
  for (; at_ < end_ || Fill(); ++at_) {
    if (!absl::ascii_isspace(buffer_[at_])) return static_cast<unsigned char>(buffer_[at_]);
  }
  return -1;
}

bool JsonStream::Take(char c) { return Peek() == c && (++at_, true); }

void JsonStream::Expect(char c, std::string_view what) {
  if (Take(c)) return;
  if (Peek() < 0) FailCutOff();
  Fail(position(), absl::StrCat("this is not valid JSON: expected ", what));
}

std::string_view JsonStream::TakeValue() {
  Peek();
  ValueScanner scanner;
  for (std::size_t size = 0; at_ + size < end_ || Fill(); ++size) {
    const ValueScanner::Step step = scanner.Feed(buffer_[at_ + size]);
    if (step == ValueScanner::Step::kGoOn) continue;
    if (step == ValueScanner::Step::kEndsAfter) ++size;
    if (size == 0) Fail(position(), "this is not valid JSON: expected a value");
    return {&buffer_[std::exchange(at_, at_ + size)], size};
  }
  FailCutOff();
}

simdjson::dom::element JsonStream::ParseValue() {
  const std::string_view value = TakeValue();
  simdjson::dom::element parsed;
  const simdjson::error_code error = Parse(parser_, value, parsed);
  if (error != simdjson::SUCCESS) Fail(position() - value.size(), ProblemOf(error, value));
  return parsed;
}

void JsonStream::ForEachMember(absl::FunctionRef<void(std::string_view key)> take) {
  Expect('{', "an object");
  while (Peek() != '}') {
    if (Peek() != '"') Expect('"', "a key");
    const std::string key(ParseValue().get_string().value_unsafe());
    Expect(':', "':'");
    take(key);
    if (!Take(',')) break;
  }
  Expect('}', "',' or '}'");
}

void JsonStream::ForEachElement(absl::FunctionRef<void()> take) {
  Expect('[', "an array");
  while (Peek() != ']') {
    take();
    if (!Take(',')) break;
  }
  Expect(']', "',' or ']'");
}

std::string_view JsonStream::PeekValue(bool& has_open_string) {
  Peek();
  ValueScanner scanner;
  for (std::size_t size = 0; at_ + size < end_ || (size <= kMaxValueBytes && Fill()); ++size) {
    has_open_string = scanner.in_string() && buffer_[at_ + size] == '\n';
    if (has_open_string) return Window().substr(0, 0);
    const ValueScanner::Step step = scanner.Feed(buffer_[at_ + size]);
    if (step != ValueScanner::Step::kGoOn)
      return Window().substr(0, size + (step == ValueScanner::Step::kEndsAfter ? 1 : 0));
  }
  wasted_scan_bytes_ += end_ - at_;
  return Window().substr(0, 0);
}

bool JsonStream::SkipDamagedEvent() {
  // Each damaged event may cause a scan of all the rest of the file. Give up before that takes
  // quadratic time.
  if (wasted_scan_bytes_ > (16 * position()) + (4 * kMaxValueBytes))
    Fail(position(), "the file is too damaged to read");
  std::size_t size = LengthToNextEvent(Window());
  while (size == 0 && Fill()) size = LengthToNextEvent(Window());
  if (size == 0) size = LengthToEndOfEvents(Window());
  at_ = size != 0 ? at_ + size : end_;
  return size != 0;
}

bool JsonStream::TryTakeElements(absl::FunctionRef<bool(std::string_view)> parse,
                                 std::uint64_t& window_end) {
  if (end_ - at_ < kWindowBytes / 2) Fill();
  window_end = discarded_ + end_;
  const std::size_t size = LengthToLastBoundary({&buffer_[at_], end_ - at_});
  if (size == 0) return false;
  // Turn the elements into an array in place, by overwriting the byte on each side of them.
  char* const open = &buffer_[at_ - 1];
  char* const close = &buffer_[at_ + size];
  const absl::Cleanup restore = [close, original = std::exchange(*close, ']')] {
    *close = original;
  };
  *open = '[';
  if (!parse({open, size + 2})) return false;
  at_ += size;
  return true;
}

}  // namespace keyway::profiler::internal
