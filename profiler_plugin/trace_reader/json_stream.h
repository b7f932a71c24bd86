// A window on a JSON file of any size. It only finds where values begin and end; simdjson parses.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/trace_reader/byte_source.h"

namespace keyway::profiler::internal {

// The text that it returns is valid until its next call, and followed by simdjson's padding.
class JsonStream {
 public:
  // `file` is for the errors. `text` is that, or what is made from it. Every failure throws.
  JsonStream(const FileSource& file, ByteSource& text);

  // In the uncompressed text, of what comes next.
  std::uint64_t position() const { return discarded_ + at_; }

  [[noreturn]] void Fail(std::uint64_t position, std::string_view problem) const;

  // These skip white space first. Peek gives -1 at the end of the file.
  int Peek();
  bool Take(char c);
  void Expect(char c, std::string_view what);
  std::string_view TakeValue();

  // The next value, which is not taken. It is empty if no end is in sight: the file ends first, the
  // value is over the limit, or `has_open_string` since a line ends inside a string.
  std::string_view PeekValue(bool& has_open_string);
  void Skip(std::size_t size) { at_ += size; }

  // At a damaged event, moves to where that seems to end: before the next event, or
  // else before the ']' of the array. Returns false, at the end of the file, if there is neither.
  bool SkipDamagedEvent();

  [[noreturn]] void FailCutOff() const { file_.FailCutOff(); }

  // At an element of an array of objects: guesses where the last whole one in the window ends, and
  // offers all of them to `parse` as an array. If that returns true, the guess was right, and they
  // are taken. Returns whether it was, and in `window_end` how far it looked.
  bool TryTakeElements(absl::FunctionRef<bool(std::string_view)> parse, std::uint64_t& window_end);

 private:
  // Reads more, keeping what is from `at_` on. Returns false at the end of the file.
  bool Fill();
  std::string_view Window() const { return {&buffer_[at_], end_ - at_}; }

  const FileSource& file_;
  ByteSource& text_;
  std::uint64_t searched_ = 0;  // Bytes that were looked through in vain.
  std::vector<char> buffer_;
  // The first byte of the buffer is spare, for a '['.
  std::size_t at_ = 1;
  std::size_t end_ = 1;
  std::uint64_t discarded_ = ~std::uint64_t{0};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
