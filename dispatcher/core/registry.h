#ifndef KEYWAY_DISPATCHER_CORE_REGISTRY_H_
#define KEYWAY_DISPATCHER_CORE_REGISTRY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/rules.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/mutex.h"

namespace keyway::internal {

// What one Library has to undo.
struct Owner {
  // For a KEYWAY_LIBRARY block, its name and the address of the binary that holds it.
  const char* block = nullptr;
  const void* binary = nullptr;

  std::vector<Entry*> entries;
  KeySet fallback_keys;
  StatefulKernel* stateful_kernels = nullptr;
  KeySet claimed;
  KeySet included;
  const char* last_file = "";    // Interned. Most of a Library's registrations are in one file.
  const void* origin = nullptr;  // An address in the binary that registers, to name it by.
};

// The process's operators and fallbacks.
class Registry {
 public:
  // The only way to reach the registry. It holds RegistryMutex() for as long as it lives.
  class Locked {
   public:
    Locked();
    Registry* operator->() const { return registry_; }

   private:
    support::MutexLock lock_;
    Registry* registry_;
  };

  // Every Entry, oldest first. This includes operators that are not defined yet but have kernels
  // registered by name.
  const std::deque<Entry>& entries() const { return entries_; }
  const Entry* Find(std::string_view full_name) const;
  Entry& FindOrAdd(const Schema& schema);
  Entry& Get(Operator op) { return const_cast<Entry&>(Entry::Of(op)); }

  // Gives an operator its schema and signature, or checks them against those that it has.
  const Entry& Define(const Schema& schema, std::string_view schema_text,
                      const Signature& signature);

  // An existing registration that conflicts with a new one.
  struct Rival {
    SourceLocation where;
    const void* origin;
  };

  // Registers `kernel` for one operator or, if `entry` is null, for all operators. If the place is
  // taken, it registers nothing and returns the rival. It clears `kernel.destroy` if it takes over
  // the state.
  [[nodiscard]] std::optional<Rival> Add(Entry* entry, Place place, Kernel& kernel, bool overrides,
                                         Owner& owner);
  void Remove(const Owner& owner);

  Rules RulesFor(const Entry& entry) const { return {entry, fallbacks_}; }
  const Fallbacks& fallbacks() const { return fallbacks_; }

  // Adds to Entry::declines, unless a trace is on.
  void RememberDecline(const Entry& entry, const KernelCode& declining, Place place,
                       const Kernel& hidden);

  // Layers that a redispatch should skip rather than fail at. A layer is withdrawn when the Library
  // that both included it everywhere and had its fallback is destroyed, and until something is
  // registered for it again. A call that began before then may still hold the key.
  //
  // Such a key can only have been passed on by a higher layer's kernel, so layers above every key
  // that has ever had a kernel are left out. A retry is the exception, since it reuses the call's
  // own keys.
  KeySet WithdrawnLayers(bool is_retry) const;

  // Brings every operator's table entries for these keys up to date.
  void PublishAll(KeySet keys);

  // While disabled, every table entry is null, so every dispatch is decided under the lock.
  void SetFastPath(bool enabled);

 private:
  struct KernelHash {
    std::size_t operator()(const Kernel& kernel) const;
  };
  struct KernelEqual {
    bool operator()(const Kernel& a, const Kernel& b) const;
  };

  // Brings one operator's table entries for these keys up to date.
  void Publish(Entry& entry, KeySet keys) const;

  std::deque<Entry> entries_;
  support::HashMap<std::string_view, Entry*> by_name_;
  support::HashSet<Kernel, KernelHash, KernelEqual> kernels_;  // Those that own no state.
  support::HashMap<std::tuple<const void*, int, int, const void*, const void*>, KnownDecline>
      declines_;
  Fallbacks fallbacks_;
  StatefulKernel* stateful_fallbacks_ = nullptr;  // As Entry::stateful_kernels.
  KeySet ever_served_;  // The keys that have ever had a kernel or a fallback.
  KeySet withdrawn_;
  bool fast_path_ = true;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_REGISTRY_H_
