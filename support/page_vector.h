// A vector for code that may be running inside malloc. Its memory comes straight from the kernel.

#ifndef KEYWAY_SUPPORT_PAGE_VECTOR_H_
#define KEYWAY_SUPPORT_PAGE_VECTOR_H_

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

namespace keyway::support {

// It only grows. A new element is all zero bytes, and takes memory only once it is touched. Nothing
// here throws or changes errno, and nothing is safe on two threads at once.
template <class T>
class PageVector {
 public:
  static_assert(std::is_trivially_copyable_v<T>);

  PageVector() = default;
  PageVector(PageVector&& other) noexcept { *this = std::move(other); }
  PageVector& operator=(PageVector&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~PageVector() {
    if (data_ != nullptr) munmap(data_, capacity_ * sizeof(T));
  }

  std::size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](std::size_t index) const { return data_[index]; }

  // Both return false, and change nothing, if the system has no memory. The elements may move.
  [[nodiscard]] bool GrowTo(std::size_t size) {
    if (size > capacity_ && !Reserve(size > 2 * capacity_ ? size : 2 * capacity_)) return false;
    if (size > size_) size_ = size;
    return true;
  }
  [[nodiscard]] bool CopyFrom(const PageVector& other) {
    PageVector copy;
    if (!copy.GrowTo(other.size_)) return false;
    if (copy.data_ != nullptr) std::memcpy(copy.data_, other.data_, other.size_ * sizeof(T));
    *this = std::move(copy);
    return true;
  }

 private:
  // It does not use mremap, which ThreadSanitizer cannot follow.
  bool Reserve(std::size_t capacity) {
    const int callers_errno = errno;
    void* const pages = mmap(nullptr, capacity * sizeof(T), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = callers_errno;
    if (pages == MAP_FAILED) return false;
    if (data_ != nullptr) {
      std::memcpy(pages, data_, size_ * sizeof(T));
      munmap(data_, capacity_ * sizeof(T));
    }
    data_ = static_cast<T*>(pages);
    capacity_ = capacity;
    return true;
  }

  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_PAGE_VECTOR_H_
