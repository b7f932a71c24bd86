// Finds and changes the places in which a loaded library keeps the addresses of functions that it
// calls.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_IMPORT_SLOTS_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_IMPORT_SLOTS_H_

#include <vector>

namespace keyway::pytorch {

// An entry of a global offset table.
struct ImportSlot {
  // Other threads may be calling through it meanwhile. Returns false if the system forbids it.
  bool Set(void* function) const;

  void** address;
  void* first_value;  // What it held when it was found.
  bool is_read_only;
};

// `library` is a file's name with no folder. If it is not loaded, they find nothing.
std::vector<ImportSlot> FindImportSlots(const char* library, const char* symbol);
void* FindExport(const char* library, const char* symbol);

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_IMPORT_SLOTS_H_
