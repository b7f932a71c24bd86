#ifndef KEYWAY_SUPPORT_OWN_DESCRIPTOR_H_
#define KEYWAY_SUPPORT_OWN_DESCRIPTOR_H_

#include <sys/types.h>

namespace keyway::support {

// A file descriptor that keyway owns inside somebody else's program. That program may close every
// descriptor, as servers do when they start, and then get the same number for a file of its own.
// An OwnDescriptor never writes to that file, and never closes it.
//
// It checks before each use that the number still stands for the same file. It also moves to a high
// number, which open() does not hand out in the moment between that check and the use.
class OwnDescriptor {
 public:
  OwnDescriptor() = default;
  OwnDescriptor(const OwnDescriptor&) = delete;
  OwnDescriptor& operator=(const OwnDescriptor&) = delete;
  ~OwnDescriptor() { Reset(); }

  // Closes the current descriptor, and takes over `fd` unless that is negative. Returns whether
  // there is a descriptor now. It leaves errno as it was.
  bool Reset(int fd = -1) noexcept;

  // Like Reset, but closes `fd` and returns false unless it is the file that this had before.
  bool ResetToSameFile(int fd) noexcept;

  // The descriptor, or -1 if there is none or the program has closed it. It costs a system call.
  int get() const noexcept { return IsSameFile(fd_) ? fd_ : -1; }

 private:
  bool IsSameFile(int fd) const noexcept;

  int fd_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_OWN_DESCRIPTOR_H_
