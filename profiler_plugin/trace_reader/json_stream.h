// Reads a JSON file of any size through a sliding window. It finds where values begin and end, and
// leaves parsing them to simdjson.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/trace_reader/file_source.h"
#include "simdjson.h"

namespace keyway::profiler::internal {

// Says why `value` did not parse.
std::string_view ProblemOf(simdjson::error_code error, std::string_view value);

// Text that a method returns is valid until the next call, and is followed by the padding that
// simdjson requires.
class JsonStream {
 public:
  // Every failure throws.
  explicit JsonStream(FileSource& file);

  // The offset of the next unread byte in the uncompressed text.
  std::uint64_t position() const { return discarded_ + at_; }

  [[noreturn]] void Fail(std::uint64_t position, std::string_view problem) const;

  // These skip white space first. Peek gives -1 at the end of the file.
  int Peek();
  bool Take(char c);
  void Expect(char c, std::string_view what);
  std::string_view TakeValue();
  // The result is valid until the next call of this or of ForEachMember.
  simdjson::dom::element ParseValue();
  // These go through the object or the array that comes next. `take` must consume each value.
  void ForEachMember(absl::FunctionRef<void(std::string_view key)> take);
  void ForEachElement(absl::FunctionRef<void()> take);

  // Returns the next value without consuming it. The result is empty if the value's end cannot be
  // found: the file ends first, the value is over the size limit, or a line ends inside a string.
  // The last case also sets `has_open_string`.
  std::string_view PeekValue(bool& has_open_string);
  void Skip(std::size_t size) { at_ += size; }

  // Call this at the start of a damaged event. It moves to what looks like the next event or,
  // failing that, to the ']' that closes the array. If it finds neither, it moves to the end of the
  // file and returns false.
  bool SkipDamagedEvent();

  [[noreturn]] void FailCutOff() const { file_.FailCutOff(); }

  // Consumes many elements of an array of objects at once. Call it at the start of an element. It
  // guesses where the last whole element in the window ends, and passes the text up to there to
  // `parse`, enclosed in brackets. If `parse` returns true the guess was right, so the elements are
  // consumed and the result is true. Either way, `window_end` is set to the position at which the
  // window ends.
  bool TryTakeElements(absl::FunctionRef<bool(std::string_view)> parse, std::uint64_t& window_end);

 private:
  // Moves the unread bytes to the front of the buffer, and reads more after them. Returns false at
  // the end of the file.
  bool Fill();
  std::string_view Window() const { return {&buffer_[at_], end_ - at_}; }

  FileSource& file_;
  simdjson::dom::parser parser_;
  std::uint64_t wasted_scan_bytes_ = 0;  // Scanned by PeekValue without finding a value's end.
  std::vector<char> buffer_;
  // The unread bytes are those from `at_` up to `end_`. The buffer's first byte is spare, so that
  // TryTakeElements always has room to put a '[' before them.
  std::size_t at_ = 1;
  std::size_t end_ = 1;
  // The position in the text of `buffer_[0]`. It starts at -1 because of the spare byte.
  std::uint64_t discarded_ = ~std::uint64_t{0};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
