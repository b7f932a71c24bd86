#include "keyway/dispatcher/error.h"

#include <atomic>
#include <string>
#include <utility>

namespace keyway {

struct Error::Message {
  std::string text;
  std::atomic<int> owners{1};
};

Error::Error(StringRef message) : message_(new Message{{message.data(), message.size()}}) {}

Error::Error(const Error& other) noexcept : std::exception(other), message_(other.message_) {
  ++message_->owners;
}

Error& Error::operator=(const Error& other) noexcept {
  Error copy(other);
  std::swap(message_, copy.message_);
  return *this;
}

Error::~Error() {
  if (--message_->owners == 0) delete message_;
}

const char* Error::what() const noexcept { return message_->text.c_str(); }

}  // namespace keyway
