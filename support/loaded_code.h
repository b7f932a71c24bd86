// Which binary was at which address, and when. An address alone names no function, since a library
// may be unloaded and another loaded in its place. Everything here is safe on any thread.

#ifndef KEYWAY_SUPPORT_LOADED_CODE_H_
#define KEYWAY_SUPPORT_LOADED_CODE_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace keyway::support {

// A number that changes whenever a library has been loaded or unloaded. It takes two locks, and
// allocates only after such a change.
std::uintptr_t CodeVersion();

// A program or shared library, from one time that it was loaded. Never freed, and never changed.
struct Binary {
  // Whether the file at `path` is still the one that was loaded.
  bool MatchesItsFile() const;

  std::string path;
  std::uintptr_t base;  // What the loader added to the file's addresses.
  std::uintptr_t begin;
  std::uintptr_t end;
  // The size and hash of the start of the file, which holds its program headers and its build id.
  std::size_t header_size;
  std::size_t header_hash;
};

// The binary that held `address` when CodeVersion() gave `version`, or null.
const Binary* FindBinary(const void* address, std::uintptr_t version);

// What the loader added to the main program's addresses.
std::uintptr_t MainProgramBase();

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_LOADED_CODE_H_
