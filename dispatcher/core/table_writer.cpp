#include "keyway/dispatcher/core/table_writer.h"

#include <atomic>
#include <cstdint>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/key_registry.h"

namespace keyway::internal {

namespace {

bool HasIndex(std::uint64_t bits, int index) {
  return index < kKeyCount && (bits >> index & 1) != 0;
}

}  // namespace

void TableWriter::Publish(KeySet keys) const {
  if (entry_.signature == nullptr) return;
  entry_.declines.store(nullptr, std::memory_order_release);
  KeySet kept_anyway;
  KeySet by_backend;
  if (entry_.backend_tables != nullptr || !rules_.DistinctBackends().empty()) {
    by_backend = PublishByBackend(kept_anyway);
    keys = KeySet::All();
  }
  KeySet mask = KeySet::FromBits(entry_.mask) | keys;
  // The table entries are written before the mask. A call that still has the old mask may stop at a
  // key that has just become a fallthrough, but it finds a null entry there and takes the slow
  // path.
  const Kernel* const common = rules_.KernelAt(Key(), Key());
  const KeySet named = rules_.NamedKeys();
  for (std::uint64_t rest = keys.bits(); rest != 0; rest &= rest - 1) {
    const Key key = KeyAt(LowestBit(rest));
    const Kernel* const unnamed = key.is_backend() ? common : nullptr;
    const Kernel* const kernel = named.Has(key) ? rules_.KernelAt(key, Key()) : unnamed;
    if (IsFallthrough(kernel)) mask -= key;
    Store(key.index(), by_backend.Has(key) ? nullptr : kernel);
  }
  // The kernel for a call with no key also serves every backend, so it can have changed only if
  // `keys` has all the backends.
  if ((KeySet::Backends() - keys).empty()) Store(kNoKeyIndex, common);
  __atomic_store_n(&entry_.mask, (mask | kept_anyway).bits(), __ATOMIC_RELAXED);
}

KeySet TableWriter::PublishByBackend(KeySet& mask) const {
  const Resolution common = rules_.Resolve(Key());
  BackendTables*& tables = entry_.backend_tables;
  const KeySet with_own_table = tables != nullptr ? tables->with_own_table : KeySet();
  KeySet varying;
  for (const Key backend : rules_.DistinctBackends() | with_own_table) {
    const Resolution own = rules_.Resolve(backend);
    if (own == common && !with_own_table.Has(backend)) continue;
    for (int i = 0; i < kFirstBackendIndex; ++i) {
      if (own[i] != common[i]) varying |= KeyAt(i);
    }
    // If only some backends skip a layer, the keys that the other layers' kernels receive also
    // depend on the backend. Every layer must then go through the backend's table.
    if (MaskOf(own) != MaskOf(common)) varying = KeySet::All() - KeySet::Backends();
    mask |= MaskOf(own);

    if (tables == nullptr) {
      tables = new BackendTables();
      tables->by_backend.fill(&tables->common);
    }
    const JumpTable*& pointer = tables->by_backend[backend.index() - kFirstBackendIndex];
    auto* const table = with_own_table.Has(backend)
                            ? const_cast<BackendTable*>(static_cast<const BackendTable*>(pointer))
                            : new BackendTable();
    Fill(*table, own);
    __atomic_store_n(&pointer, table, __ATOMIC_RELEASE);
    tables->with_own_table |= backend;
  }
  if (tables != nullptr) {
    Fill(tables->common, common);
    __atomic_store_n(&entry_.by_backend, tables->by_backend.data(), __ATOMIC_RELEASE);
  }
  return varying;
}

void TableWriter::Fill(BackendTable& table, const Resolution& resolution) const {
  for (int i = 0; i <= kNoKeyIndex; ++i) {
    table.kernels[i].store(Boxed(resolution[i]), std::memory_order_release);
    __atomic_store_n(&table.functions[i], Typed(i, resolution[i]), __ATOMIC_RELEASE);
  }
  __atomic_store_n(&table.mask, MaskOf(resolution).bits(), __ATOMIC_RELAXED);
}

void TableWriter::Store(int index, const Kernel* kernel) const {
  if (HasIndex(kRunTimeBits, index))
    entry_.RunTimeKernel(index).store(Boxed(kernel), std::memory_order_release);
  if (HasIndex(out_of_order_, index)) kernel = nullptr;
  // Skip a store that changes nothing. Even writing a null would make the system allocate the page.
  const KernelCode*& boxed = entry_.kernels[index * DispatchTable::kKernelStride];
  if (boxed != Boxed(kernel)) __atomic_store_n(&boxed, Boxed(kernel), __ATOMIC_RELEASE);
  __atomic_store_n(&entry_.functions[index], Typed(index, kernel), __ATOMIC_RELEASE);
}

const Kernel* TableWriter::Boxed(const Kernel* kernel) const {
  return fast_path_ && !IsFallthrough(kernel) ? kernel : nullptr;
}

ErasedFunction TableWriter::Typed(int index, const Kernel* kernel) const {
  // A call can jump straight to a kernel only if the signatures are identical. A kernel that was
  // registered by name may take a `const T&` where the operator passes a T.
  const bool is_direct = Boxed(kernel) != nullptr && kernel->signature == entry_.signature &&
                         !HasIndex(out_of_order_, index);
  return is_direct ? kernel->typed : nullptr;
}

}  // namespace keyway::internal
