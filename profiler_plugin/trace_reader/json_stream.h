// A window on a JSON file of any size. It only finds where values begin and end; simdjson parses.

#ifndef KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
#define KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "keyway/profiler_plugin/trace_reader.h"

struct gzFile_s;

namespace keyway::profiler::internal {

// The text that it returns is valid until its next call, and followed by simdjson's padding.
class JsonStream {
 public:
  // Opens a plain or gzipped file, or standard input for "-". Every failure throws.
  JsonStream(std::string path, const ReadOptions& options);

  // Of the file as stored, or 0 if that is not known.
  std::uint64_t file_size() const { return file_size_; }
  // In the uncompressed text, of what comes next.
  std::uint64_t position() const { return discarded_ + at_; }

  [[noreturn]] void Fail(std::uint64_t position, std::string_view problem) const;

  // These skip white space first. Peek gives -1 at the end of the file.
  int Peek();
  bool Take(char c);
  void Expect(char c, std::string_view what);
  std::string_view TakeValue();

  // At an element of an array of objects: guesses where the last whole one in the window ends, and
  // offers all of them to `parse` as an array. If that returns true, the guess was right, and they
  // are taken. Returns whether it was, and in `window_end` how far it looked.
  bool TryTakeElements(absl::FunctionRef<bool(std::string_view)> parse, std::uint64_t& window_end);

 private:
  struct Closer {
    void operator()(gzFile_s* file) const;
  };

  // Reads more, keeping what is from `at_` on. Returns false at the end of the file.
  bool Fill();
  [[noreturn]] void FailCutOff() const;

  const std::string path_;
  const ReadOptions& options_;
  std::unique_ptr<gzFile_s, Closer> file_;
  std::uint64_t file_size_ = 0;
  std::vector<char> buffer_;
  // The first byte of the buffer is spare, for a '['.
  std::size_t at_ = 1;
  std::size_t end_ = 1;
  std::uint64_t discarded_ = ~std::uint64_t{0};
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_TRACE_READER_JSON_STREAM_H_
