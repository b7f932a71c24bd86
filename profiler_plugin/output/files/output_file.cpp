#include "keyway/profiler_plugin/output/files/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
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

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/own_descriptor.h"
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

void CheckWritable(const std::string& path) {
  const std::filesystem::path target = FollowLinks(path);
  if (DescriptorOf(target.native())) return;
  std::error_code ignored;
  if (std::filesystem::is_directory(target, ignored)) FailToWrite(path, EISDIR);
  if (access(target.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || access((target.parent_path() / ".").c_str(), W_OK | X_OK) != 0)
    FailToWrite(path, errno);
}

bool IsNotAFile(const std::string& path) {
  std::error_code ignored;
  return DescriptorOf(FollowLinks(path).native()) || std::filesystem::is_other(path, ignored);
}

std::int64_t WrittenAtNs(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || status.st_size == 0 || !S_ISREG(status.st_mode) ||
      IsNotAFile(path))
    return -1;
  return (std::int64_t{status.st_mtim.tv_sec} * 1'000'000'000) + status.st_mtim.tv_nsec;
}

bool TryLockFile(int fd) { return flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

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
  if (const int error = errno; fd_.get() < 0) FailToWrite(path_, error);
}

void OutputFile::Open() {
  const std::filesystem::path target = FollowLinks(path_);
  // Duplicate the descriptor. Reopening it by name would fail for a socket, and for a file it would
  // not share the write position with the program's other output.
  if (const std::optional<int> shared = DescriptorOf(target.native())) {
    fd_.Reset(fcntl(*shared, F_DUPFD_CLOEXEC, 0));
    return;
  }
  struct stat existing = {};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (path_.empty() || (exists ? !S_ISREG(existing.st_mode) : errno != ENOENT)) {
    fd_.Reset(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    return;
  }
  if (exists && access(path_.c_str(), W_OK) != 0) return;

  target_ = target;
  if (OpenBesideTarget()) {
    if (exists) fchmod(fd_.get(), existing.st_mode & 0777);
  } else if (exists && (errno == EACCES || errno == EROFS || errno == EPERM)) {
    // A file may be writable in a folder that is not.
    fd_.Reset(open(std::exchange(target_, "").c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  }
}

bool OutputFile::OpenBesideTarget() {
  // Prefer an unnamed (O_TMPFILE) file, which disappears however the process ends. Giving it a name
  // later needs /proc.
  const std::filesystem::path folder = std::filesystem::path(target_).parent_path() / ".";
  if (access("/proc/self/fd", F_OK) == 0 &&
      fd_.Reset(open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666)))
    return true;
  // Some file systems, such as NFS, do not support O_TMPFILE, so fall back to a named file.
  do {
    std::string name = NewTemporaryName(target_);
    if (fd_.Reset(open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666))) {
      temporary_ = std::move(name);
      return true;
    }
  } while (errno == EEXIST);
  return false;
}

// linkat cannot replace an existing file. So the new file is linked under a temporary name, which
// Commit then renames over the target.
bool OutputFile::NameTemporary() {
  const std::string unnamed = absl::StrCat("/proc/self/fd/", fd_.get());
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
  support::OwnDescriptor source;
  source.Reset(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0));
  if (source.get() < 0 ||
      !fd_.Reset(open(target_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)))
    Fail();
  std::array<char, 1 << 14> buffer;
  for (off_t at = 0;;) {
    const ssize_t size = pread(source.get(), buffer.data(), buffer.size(), at);
    if (size < 0) Fail();
    if (size == 0) return;
    WriteRaw({buffer.data(), static_cast<std::size_t>(size)});
    at += size;
  }
}

OutputFile::~OutputFile() {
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

bool OutputFile::CommitUnlessWrittenSince(std::int64_t ns) {
  if (gzip_ != nullptr) Deflate("", true);
  const support::CancellationBlocked blocked;
  // A network file system may report a full disk only on close. Closing a duplicate triggers that
  // report, and keeps `fd_` open for the steps below.
  if (close(fcntl(fd_.get(), F_DUPFD_CLOEXEC, 0)) != 0 && errno != EBADF) Fail();
  if (target_.empty()) return true;

  // Two processes may both find the name free. If it has an old file, the lock on that file decides
  // between them. If it has none, the rename does.
  support::OwnDescriptor old;
  unsigned rename_flags = 0;
  if (ns != INT64_MAX) {
    if (!old.Reset(open(target_.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) && errno == ENOENT)
      rename_flags = RENAME_NOREPLACE;
    if (!TryLockFile(old.get()) || WrittenAtNs(target_) >= ns) return false;
  }
  int error = 0;
  {
    const support::SignalsBlocked signals;  // So that Ctrl-C leaves no temporary name behind.
    const auto rename = [this](unsigned flags) {
      return renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(), flags) == 0;
    };
    // Some file systems, such as NFS, take no flags.
    if (!NameTemporary() || !(rename(rename_flags) || (errno == EINVAL && rename(0))))
      error = errno;
    if (error != 0 && !temporary_.empty()) unlink(temporary_.c_str());
    temporary_.clear();
  }
  if (error == EEXIST) return false;
  if (error != 0) CopyOverTarget();
  return true;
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
  if (!support::QuietWriteAll(fd_.get(), bytes)) Fail();
}

}  // namespace keyway::profiler::internal
