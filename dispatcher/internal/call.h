// What a call site shares with the runtime: an operator's table, the frame that a call is boxed
// into when it leaves the fast path, and the functions that take it from there.

#ifndef KEYWAY_DISPATCHER_INTERNAL_CALL_H_
#define KEYWAY_DISPATCHER_INTERNAL_CALL_H_

#include <cstdint>
#include <new>
#include <type_traits>

#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"

namespace keyway::internal {

// Really R (*)(Passed<Args>..., KeySet). The keys come last so that a kernel which does not want
// them finds its arguments already in the right registers.
using ErasedFunction = void (*)();

struct KernelCode;

// The part of an operator's entry that calls read. It changes in place, a word at a time. A reader
// that sees half a change finds the old kernel, the new one, or nothing, and then looks again.
struct DispatchTable {
  // The kernels that can be jumped to, by key index. Stored with release by Registry::Publish, and
  // loaded with acquire. It is empty for run-time layers, and while a trace is on, so that neither
  // costs a call a test.
  ErasedFunction slots[kKeyCount + 1];
  // The keys that are not fallthroughs. Relaxed, and next to the backends' slots.
  std::uint64_t mask;
  std::uint32_t id;
  std::uint16_t arity;
  bool returns_void;
  // As `slots`, but every kernel and fallback, for the boxed path.
  const KernelCode* kernels[kKeyCount + 1];

  KeySet WithoutFallthroughs(KeySet keys) const {
    return keys & KeySet::FromBits(__atomic_load_n(&mask, __ATOMIC_RELAXED));
  }
  ErasedFunction Slot(KeySet keys) const {
    return __atomic_load_n(&slots[LowestBitFast(keys.bits())], __ATOMIC_ACQUIRE);
  }
  const KernelCode* KernelAt(std::uint64_t index) const {
    return __atomic_load_n(&kernels[index], __ATOMIC_ACQUIRE);
  }
};

// All empty, so that the first call through a handle needs no test of its own.
extern const DispatchTable kUnboundTable;

// The untyped part of an Op.
struct Handle {
  // Pairs with the release in Bind.
  const DispatchTable* Table() const { return __atomic_load_n(&table, __ATOMIC_ACQUIRE); }

  mutable const DispatchTable* table;
  const char* schema;
};

// Finds or makes the handle's operator, checks the signature against it, and points the handle at
// it. Throws on a bad schema or a mismatch.
const DispatchTable& Bind(const Handle& handle, const Signature& signature);

// A boxed call, on its caller's stack. Nested redispatches by fallbacks share it.
struct Frame {
  void** arguments;
  const Signature* signature;  // The caller's. In a boxed call, only its parameters are set.
  void* result;                // Room for the result, or for its address if it is a reference.
  const DispatchTable* table;
  const TypeInfo* result_type;        // Null until there is a result.
  const Ownership* result_ownership;  // Null unless there is a result to destroy.
};

// The ways into the dispatcher.
enum class Entrance : unsigned char { kCall, kRedispatch, kBoxedCall };

// Finish a call that left the fast path. They fill in the frame from `table` on, and on return it
// holds the result.
void CallOutOfLine(const Handle& handle, Frame& frame, KeySet keys);
void RedispatchOutOfLine(const Handle& handle, Frame& frame, KeySet keys);

// Room for a result of type R.
template <class R>
class ResultSlot {
 public:
  // NOLINTBEGIN(modernize-use-equals-default): with the union, the defaults would be deleted.
  ResultSlot() {}
  ~ResultSlot() {}
  // NOLINTEND(modernize-use-equals-default)

  void* address() { return AddressOf(stored_); }

  // Moves the result out, and destroys what is left.
  R Take() {
    if constexpr (std::is_reference_v<R>) {
      return static_cast<R>(*static_cast<Bare<R>*>(stored_));
    } else if constexpr (!std::is_void_v<R>) {
      struct Destroyer {
        Bare<R>* value;
        ~Destroyer() { Erased<Bare<R>>::Destroy(value); }
      } const held{std::launder(__builtin_addressof(stored_))};
      return static_cast<Bare<R>&&>(*held.value);
    }
  }

 private:
  union {
    std::conditional_t<std::is_object_v<R>, Bare<R>, void*> stored_;
  };
};

// Spans one call or redispatch in a debug build or under the dispatch trace, and throws if the
// thread is going round in circles.
class NestingCheck {
 public:
  NestingCheck(const Handle& handle, Entrance entrance, KeySet keys);
  NestingCheck(const NestingCheck&) = delete;
  NestingCheck& operator=(const NestingCheck&) = delete;
  ~NestingCheck();

 private:
  int outer_depth_;
  int outer_redispatches_;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_CALL_H_
