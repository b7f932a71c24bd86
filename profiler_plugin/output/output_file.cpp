#include "keyway/profiler_plugin/output/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"
#include "zlib.h"

namespace keyway::profiler::internal {

struct OutputFile::Gzip {
  Gzip() {
    // Traces repeat themselves so much that the fastest level loses little. 16 asks for gzip.
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK) {
      throw std::bad_alloc();
    }
  }
  ~Gzip() { deflateEnd(&stream); }

  z_stream stream{};
  std::vector<char> buffer = std::vector<char>(std::size_t{1} << 18);
};

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (absl::EndsWithIgnoreCase(path_, ".gz")) gzip_ = std::make_unique<Gzip>();
  Open();
  if (fd_ < 0) Fail();
}

void OutputFile::Open() {
  struct stat existing = {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  // /dev/stdout may lead to a regular file, which is not ours to replace.
  const bool is_stream = absl::StartsWith(path_, "/dev/std") ||
                         absl::StartsWith(path_, "/dev/fd/") ||
                         absl::StartsWith(path_, "/proc/self/fd/");
  if (is_stream || path_.empty() || (exists && !S_ISREG(existing.st_mode))) {
    fd_ = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    return;
  }
  if (exists && access(path_.c_str(), W_OK) != 0) return;

  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(path_, error);
  const std::filesystem::path target = error ? std::filesystem::path(path_) : resolved;
  target_ = target;
  static std::atomic<unsigned> count{0};
  do {
    temporary_ = target.parent_path() / absl::StrCat(".keyway-", getpid(), "-", count++, ".tmp");
    fd_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (fd_ < 0 && errno == EEXIST);
  if (fd_ >= 0 && exists) fchmod(fd_, existing.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (fd_ >= 0) close(fd_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Fail() const {
  const int error = errno;
  throw Error(absl::StrCat("keyway: cannot write '", support::Printable(path_),
                           "': ", support::ErrorText(error),
                           ". Choose a file in a writable folder with room for it."));
}

void OutputFile::Write(std::string_view bytes) {
  constexpr std::size_t kMostAtOnce = std::size_t{1} << 30;  // zlib counts in 32 bits.
  if (gzip_ == nullptr) return WriteRaw(bytes);
  for (std::size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
    Deflate(bytes.substr(at, kMostAtOnce), false);
  }
}

void OutputFile::Commit() {
  if (gzip_ != nullptr) Deflate("", true);
  if (close(std::exchange(fd_, -1)) != 0) Fail();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) Fail();
  temporary_.clear();
}

void OutputFile::Deflate(std::string_view bytes, bool last) {
  z_stream& stream = gzip_->stream;
  std::vector<char>& buffer = gzip_->buffer;
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  do {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = static_cast<uInt>(buffer.size());
    deflate(&stream, last ? Z_FINISH : Z_NO_FLUSH);
    WriteRaw({buffer.data(), buffer.size() - stream.avail_out});
  } while (stream.avail_out == 0);
}

void OutputFile::WriteRaw(std::string_view bytes) const {
  if (!support::QuietWriteAll(fd_, bytes)) Fail();
}

}  // namespace keyway::profiler::internal
