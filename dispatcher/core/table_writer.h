// Turns an operator's registrations into the tables that its calls read.

#ifndef KEYWAY_DISPATCHER_CORE_TABLE_WRITER_H_
#define KEYWAY_DISPATCHER_CORE_TABLE_WRITER_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"

namespace keyway::internal {

// An operator's table for the calls on one backend, as DispatchTable::ForBackendOf returns it.
struct BackendTable : JumpTable {
  std::array<std::atomic<const Kernel*>, kKeyCount + 1> kernels;  // For the boxed path.
};

// All of one operator's tables by backend. Never freed. Each backend points at `common` until it
// first needs a table of its own.
struct BackendTables {
  std::array<const JumpTable*, kBackendCount + 1> by_backend;
  BackendTable common;
  KeySet with_own_table;
};

// RegistryMutex() must be held for as long as a TableWriter is used.
class TableWriter {
 public:
  // If `fast_path` is false, every table entry is written as null.
  TableWriter(Entry& entry, const Fallbacks& fallbacks, bool fast_path)
      : entry_(entry), rules_(entry, fallbacks), fast_path_(fast_path) {}

  // Brings the tables up to date. Only the table entries for `keys` may have changed.
  void Publish(KeySet keys) const;

 private:
  // Updates the tables by backend, and returns the layers whose kernels depend on the backend. Adds
  // to `mask` the keys that at least one of those backends does not skip.
  KeySet PublishByBackend(KeySet& mask) const;
  void Fill(BackendTable& table, const Resolution& resolution) const;
  void Store(int index, const Kernel* kernel) const;

  // The table entry to store for `kernel`, for boxed calls and for typed calls. Either may be null.
  const Kernel* Boxed(const Kernel* kernel) const;
  ErasedFunction Typed(int index, const Kernel* kernel) const;

  Entry& entry_;
  Rules rules_;
  bool fast_path_;
  std::uint64_t out_of_order_ = KeysOutOfOrder().bits();
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_TABLE_WRITER_H_
