#ifndef KEYWAY_DISPATCHER_ERROR_H_
#define KEYWAY_DISPATCHER_ERROR_H_

#include <exception>

#include "keyway/dispatcher/string_ref.h"
#include "keyway/dispatcher/version.h"

namespace keyway {

// What every failure in keyway throws. what() names the cause and the cure.
//
// It is thrown only from keyway's own .cpp files, so a program built without exceptions still
// compiles, and ends with the message. Copies share the text and never throw.
class Error : public std::exception {
 public:
  explicit Error(StringRef message);
  Error(const Error& other) noexcept;
  Error& operator=(const Error& other) noexcept;
  ~Error() override;

  const char* what() const noexcept override;

 private:
  struct Message;
  Message* message_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_ERROR_H_
