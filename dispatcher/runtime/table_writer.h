// Turns an operator's registrations into the tables that its calls read.

#ifndef KEYWAY_DISPATCHER_RUNTIME_TABLE_WRITER_H_
#define KEYWAY_DISPATCHER_RUNTIME_TABLE_WRITER_H_

#include <array>
#include <atomic>

#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/rules.h"

namespace keyway::internal {

// What DispatchTable::ForBackendOf gives.
struct BackendTable : JumpTable {
  std::array<std::atomic<const Kernel*>, kKeyCount + 1> kernels;  // For the boxed path.
};

// Never freed. A backend gets a table of its own when it first needs one.
struct BackendTables {
  std::array<const JumpTable*, kBackendCount + 1> by_backend;
  BackendTable common;
  KeySet with_own_table;
};

// Needs RegistryMutex().
class TableWriter {
 public:
  // Without `fast_path`, every entry is left empty.
  TableWriter(Entry& entry, const Fallbacks& fallbacks, bool fast_path)
      : entry_(entry), rules_(entry, fallbacks), fast_path_(fast_path) {}

  // Brings the tables up to date, when only the entries for `keys` may have changed.
  void Publish(KeySet keys) const;

 private:
  // Returns the layers whose entries depend on the backend. `mask` gains the keys that are not a
  // fallthrough on some backend.
  KeySet PublishByBackend(KeySet& mask) const;
  void Fill(BackendTable& table, const Resolution& resolution) const;
  void Store(int index, const Kernel* kernel) const;

  // What a boxed and a typed call find for this entry.
  const Kernel* Boxed(const Kernel* kernel) const;
  ErasedFunction Typed(int index, const Kernel* kernel) const;

  Entry& entry_;
  Rules rules_;
  bool fast_path_;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_RUNTIME_TABLE_WRITER_H_
