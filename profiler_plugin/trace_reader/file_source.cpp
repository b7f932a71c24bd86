#include "keyway/profiler_plugin/trace_reader/file_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/error.h"
#include "keyway/profiler_plugin/trace_reader.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

void FileSource::Closer::operator()(gzFile_s* file) const { gzclose(file); }

FileSource::FileSource(std::string path, const ReadOptions& options)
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
  gzbuffer(file_.get(), 32 << 10);
}

std::size_t FileSource::Read(char* out, std::size_t size) {
  const std::size_t copied = put_back_.copy(out, size);
  put_back_.erase(0, copied);
  const auto wanted =
      static_cast<unsigned>(std::min<std::uint64_t>(size - copied, limit_ - position_));
  const int count = gzread(file_.get(), out + copied, wanted);
  const int read_error = errno;
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw Error(ErrorAt(position_, support::ErrorText(read_error)));
  if (count < 0) throw Error(ErrorAt(position_, "the gzip data is damaged. Copy the file again"));
  position_ += count;
  if (status == Z_BUF_ERROR) FailCutOff();
  if (position_ == 0 && gzdirect(file_.get()) == 0) {
    throw Error(ErrorAt(0, "the gzip data is empty or damaged. Copy the file again"));
  }
  if (options_.on_progress && count > 0) {
    options_.on_progress(path_, file_size_ != 0 ? gzoffset(file_.get()) : position_, file_size_);
  }
  return copied + count;
}

void FileSource::Rewind() {
  if (gzrewind(file_.get()) != 0) throw Error(ErrorAt(0, "it cannot be read a second time"));
  limit_ = std::exchange(position_, 0);
}

std::string FileSource::name() const { return path_ == "-" ? "standard input" : path_; }

bool FileSource::TakePrefix(std::string_view prefix) {
  std::string start(prefix.size(), '\0');
  start.resize(Read(start.data(), start.size()));
  if (start == prefix) return true;
  put_back_ = std::move(start);
  return false;
}

std::string FileSource::ErrorAt(std::uint64_t position, std::string_view problem) const {
  return absl::StrCat("keyway: ", support::Printable(name()), ", at byte ", position, ": ", problem,
                      ".");
}

void FileSource::FailCutOff() const {
  throw Error(ErrorAt(position_, "the file is cut off. Export or copy it again"));
}

}  // namespace keyway::profiler::internal
