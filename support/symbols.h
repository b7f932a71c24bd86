#ifndef KEYWAY_SUPPORT_SYMBOLS_H_
#define KEYWAY_SUPPORT_SYMBOLS_H_

#include <cstdint>
#include <string>

#include "keyway/support/loaded_code.h"

namespace keyway::support {

struct SourcePlace {
  std::string function;  // Demangled. Empty if it is not known.
  std::string file;
  int line = 0;  // Zero without debug information.
};

// Where `address` is in `binary`, which need no longer be loaded. Nothing is known if the binary's
// file has gone or changed. One thread at a time may call this.
//
// The first call reads the symbols of every loaded binary. So does the first call for a library
// that has been loaded since. libbacktrace can never free that memory.
SourcePlace FindSourcePlace(const Binary& binary, std::uintptr_t address);

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_SYMBOLS_H_
