#include "keyway/profiler_plugin/trace_reader/json_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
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
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/support/text.h"
#include "zlib.h"

namespace keyway::profiler::internal {
namespace {

constexpr std::size_t kWindowBytes = std::size_t{128} << 10;  // With its parse, it fits the cache.
constexpr std::size_t kPadding = 128;
constexpr std::size_t kMaxValueBytes = std::size_t{64} << 20;

// Follows one value, a byte at a time.
class ValueScanner {
 public:
  enum class Step : unsigned char { kGoOn, kEndsAfter, kEndsBefore };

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

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// The length of `text` up to the last '}' that has ",{" after it, or 0.
std::size_t LengthToLastSeam(std::string_view text) {
  for (std::size_t open = text.rfind('{'); open != std::string_view::npos && open > 0;
       open = text.rfind('{', open - 1)) {
    std::string_view before = absl::StripTrailingAsciiWhitespace(text.substr(0, open));
    if (!absl::EndsWith(before, ",")) continue;
    before = absl::StripTrailingAsciiWhitespace(before.substr(0, before.size() - 1));
    if (absl::EndsWith(before, "}")) return before.size();
  }
  return 0;
}

}  // namespace

void JsonStream::Closer::operator()(gzFile_s* file) const { gzclose(file); }

JsonStream::JsonStream(std::string path, const ReadOptions& options)
    : path_(std::move(path)), options_(options) {
  const int fd = path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    const int error = errno;
    throw Error(absl::StrCat("keyway: cannot read '", support::Printable(path_),
                             "': ", support::ErrorText(error), "."));
  }
  struct stat status = {};
  if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) file_size_ = status.st_size;
  file_.reset(gzdopen(fd, "rb"));
  if (file_ == nullptr) throw std::bad_alloc();
  gzbuffer(file_.get(), kWindowBytes / 4);

  if (!Fill() && gzdirect(file_.get()) == 0) {
    Fail(0, "the gzip data is empty or damaged. Copy the file again");
  }
  const std::string_view start(&buffer_[at_], end_ - at_);
  if (absl::StartsWith(start, "\xEF\xBB\xBF")) at_ += 3;
  if (absl::StartsWith(start, "\xFF\xFE") || absl::StartsWith(start, "\xFE\xFF")) {
    Fail(0, "it is UTF-16. Save it as UTF-8");
  }
}

void JsonStream::Fail(std::uint64_t position, std::string_view problem) const {
  throw Error(absl::StrCat("keyway: ", path_ == "-" ? "standard input" : support::Printable(path_),
                           ", at byte ", position, ": ", problem, "."));
}

void JsonStream::FailCutOff() const {
  Fail(discarded_ + end_, "the file is cut off. Export or copy it again");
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

  const int count = gzread(file_.get(), &buffer_[end_], static_cast<unsigned>(wanted));
  const int read_error = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) Fail(discarded_ + end_, support::ErrorText(read_error));
  if (count < 0) Fail(discarded_ + end_, "the gzip data is damaged. Copy the file again");
  end_ += count;
  if (status == Z_BUF_ERROR) FailCutOff();
  if (options_.on_progress && count > 0) {
    options_.on_progress(path_, file_size_ != 0 ? gzoffset(file_.get()) : discarded_ + end_,
                         file_size_);
  }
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

bool JsonStream::TryTakeElements(absl::FunctionRef<bool(std::string_view)> parse,
                                 std::uint64_t& window_end) {
  if (end_ - at_ < kWindowBytes / 2) Fill();
  window_end = discarded_ + end_;
  const std::size_t size = LengthToLastSeam({&buffer_[at_], end_ - at_});
  if (size == 0) return false;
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
