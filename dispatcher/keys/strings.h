// Text that the runtime keeps, and how it shows it.

#ifndef KEYWAY_DISPATCHER_KEYS_STRINGS_H_
#define KEYWAY_DISPATCHER_KEYS_STRINGS_H_

#include <string>
#include <string_view>

#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

// A copy that is never freed, and so outlives the shared library that the text came from. Equal
// texts give equal pointers.
const char* Intern(std::string_view text);
SourceLocation Intern(SourceLocation where);

// Safe for a terminal: "CPU", "{Autograd, CPU}" and "kernels.cpp:12".
std::string Show(Key key);
std::string Show(KeySet keys);
std::string Show(SourceLocation where);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_KEYS_STRINGS_H_
