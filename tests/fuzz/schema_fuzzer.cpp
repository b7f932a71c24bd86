// Whatever parses must print as something that parses alike.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "keyway/dispatcher/schema.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string printed;
  try {
    printed = keyway::Schema::Parse({reinterpret_cast<const char*>(data), size}).ToString();
  } catch (const keyway::Error&) {
    return 0;
  }
  if (keyway::Schema::Parse(printed).ToString() != printed) std::abort();
  return 0;
}
