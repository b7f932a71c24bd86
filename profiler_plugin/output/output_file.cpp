#include "keyway/profiler_plugin/output/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"
#include "zlib.h"

namespace keyway::profiler::internal {
namespace {

// The descriptor that a path such as /dev/fd/3 stands for.
std::optional<int> DescriptorOf(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  int fd = 0;
  const bool has_prefix =
      absl::ConsumePrefix(&path, "/dev/fd/") || absl::ConsumePrefix(&path, "/proc/self/fd/");
  return has_prefix && absl::SimpleAtoi(path, &fd) ? std::optional(fd) : std::nullopt;
}

// Follows symbolic links, even to a file that does not exist yet. It stops at a path that stands
// for a descriptor, such as /dev/stdout.
std::filesystem::path FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;  // Linux's limit. Past it, open() fails and reports the cause.
  std::error_code is_no_link;
  for (int i = 0; i < kMaxLinks && !DescriptorOf(path.native()); ++i) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

std::string NewTemporaryName(const std::filesystem::path& target) {
  static std::atomic<unsigned> count{0};
  return target.parent_path() / absl::StrCat(".keyway-", getpid(), "-", count++, ".tmp");
}

}  // namespace

struct OutputFile::Gzip {
  Gzip() {
    // Traces are so repetitive that the fastest level compresses nearly as well as the others.
    // Adding 16 to the window bits selects the gzip format.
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
  const std::filesystem::path target = FollowLinks(path_);
  // Duplicate the descriptor. Reopening it by name would fail for a socket, and for a file it would
  // not share the write position with the program's other output.
  if (const std::optional<int> shared = DescriptorOf(target.native())) {
    fd_ = fcntl(*shared, F_DUPFD_CLOEXEC, 0);
    return;
  }
  struct stat existing = {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (path_.empty() || (exists ? !S_ISREG(existing.st_mode) : errno != ENOENT)) {
    fd_ = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    return;
  }
  if (exists && access(path_.c_str(), W_OK) != 0) return;

  target_ = target;
  OpenBesideTarget();
  if (fd_ >= 0 && exists) fchmod(fd_, existing.st_mode & 0777);
  // A file may be writable in a folder that is not.
  if (fd_ < 0 && exists && (errno == EACCES || errno == EROFS || errno == EPERM)) {
    fd_ = open(std::exchange(target_, "").c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
  }
}

void OutputFile::OpenBesideTarget() {
  // Prefer an unnamed (O_TMPFILE) file, which disappears however the process ends. Giving it a name
  // later needs /proc.
  const std::filesystem::path folder = std::filesystem::path(target_).parent_path() / ".";
  if (access("/proc/self/fd", F_OK) == 0)
    fd_ = open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  // Some file systems, such as NFS, do not support O_TMPFILE, so fall back to a named file.
  for (bool is_taken = true; fd_ < 0 && is_taken; is_taken = errno == EEXIST) {
    std::string name = NewTemporaryName(target_);
    fd_ = open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd_ >= 0) temporary_ = std::move(name);
  }
}

// linkat cannot replace an existing file. So the new file is linked under a temporary name, which
// Commit then renames over the target.
bool OutputFile::NameTemporary() {
  const std::string unnamed = absl::StrCat("/proc/self/fd/", fd_);
  while (temporary_.empty()) {
    std::string name = NewTemporaryName(target_);
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      temporary_ = std::move(name);
    } else if (errno != EEXIST) {
      return false;
    }
  }
  return true;
}

void OutputFile::CopyOverTarget() {
  const int source = fd_;
  const absl::Cleanup close_source = [source] { close(source); };
  fd_ = open(target_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (fd_ < 0) Fail();
  std::array<char, 1 << 14> buffer;
  for (off_t at = 0;;) {
    const ssize_t size = pread(source, buffer.data(), buffer.size(), at);
    if (size < 0) Fail();
    if (size == 0) return;
    WriteRaw({buffer.data(), static_cast<std::size_t>(size)});
    at += size;
  }
}

OutputFile::~OutputFile() {
  const support::CancellationBlocked blocked;
  if (fd_ >= 0) close(fd_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Fail() const { FailToWrite(path_, errno); }

void FailToWrite(std::string_view path, int error) {
  throw Error(absl::StrCat("keyway: cannot write '", support::Printable(path),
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
  const support::CancellationBlocked blocked;
  // A network file system may report a full disk only on close. Closing a duplicate triggers that
  // report, and keeps `fd_` open for the steps below.
  if (close(fcntl(fd_, F_DUPFD_CLOEXEC, 0)) != 0 && errno != EBADF) Fail();
  if (target_.empty()) return;
  bool is_in_place = false;
  {
    const support::SignalsBlocked signals;  // So that Ctrl-C leaves no temporary name behind.
    is_in_place = NameTemporary() && std::rename(temporary_.c_str(), target_.c_str()) == 0;
    if (!is_in_place && !temporary_.empty()) unlink(temporary_.c_str());
    temporary_.clear();
  }
  if (!is_in_place) CopyOverTarget();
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
