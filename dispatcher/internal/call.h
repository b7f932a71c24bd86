// What a call site shares with the runtime: an operator's table, the frame that a call is boxed
// into when it leaves the fast path, and the functions that take it from there.

#ifndef KEYWAY_DISPATCHER_INTERNAL_CALL_H_
#define KEYWAY_DISPATCHER_INTERNAL_CALL_H_

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "keyway/dispatcher/internal/key_bits.h"
#include "keyway/dispatcher/internal/relaxed.h"
#include "keyway/dispatcher/internal/state.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/version.h"

namespace keyway::internal {

// Really R (*)(Passed<Args>..., KeySet). The keys come last so that a kernel which does not want
// them finds its arguments already in the right registers.
using ErasedFunction = void (*)();

struct Frame;

struct KernelCode {
  // Runs the kernel on a frame's arguments, and leaves the result in the frame.
  void (*boxed)(const KernelCode& code, Frame& frame, KeySet keys) = nullptr;
  ErasedFunction typed = nullptr;  // Null if the kernel needs `state`.
  void* state = nullptr;
};

// What a typed call reads. It changes in place, a word at a time. A reader that sees half a change
// finds the old kernel, the new one, or nothing, and then looks again.
struct JumpTable {
  // The kernels that can be jumped to, by key index. Stored with release by TableWriter, and loaded
  // with acquire. It is empty for run-time layers, and while a trace is on, so that neither costs a
  // call a test.
  ErasedFunction functions[kKeyCount + 1];
  // The keys that are not fallthroughs. Relaxed, and next to the backends' slots.
  std::uint64_t mask;

  KeySet WithoutFallthroughs(KeySet keys) const {
    return KeySet::FromBits(AndRelaxed(keys.bits(), mask));
  }
  ErasedFunction FunctionFor(KeySet keys) const {
    return __atomic_load_n(&functions[LowestBitFast(keys.bits())], __ATOMIC_ACQUIRE);
  }
};

// The part of an operator's entry that calls read.
struct DispatchTable : JumpTable {
  std::uint32_t id;
  std::uint16_t arity;
  bool returns_void;
  bool is_external;
  // As `slots`, but every kernel and fallback, for the boxed path. Neighbouring operators share a
  // page for each key, so that the keys which nobody uses take no memory.
  const KernelCode** kernels;
  static constexpr std::size_t kKernelStride = 512;
  // Null until some layer's entry depends on the call's backend. From then on that layer's entry
  // above is empty, and this has a table for each backend, and last one for calls without any.
  const JumpTable* const* by_backend;

  // Null if there are no such tables. `keys` must have lost its fallthroughs.
  const JumpTable* ForBackendOf(KeySet keys) const {
    const JumpTable* const* const tables = __atomic_load_n(&by_backend, __ATOMIC_ACQUIRE);
    if (tables == nullptr) return nullptr;
    const std::uint64_t backends = (keys.bits() >> kFirstBackendIndex) | (1U << kBackendCount);
    return __atomic_load_n(&tables[__builtin_ctzll(backends)], __ATOMIC_ACQUIRE);
  }
  const KernelCode* KernelFor(KeySet keys) const {
    return __atomic_load_n(&kernels[LowestBitFast(keys.bits()) * kKernelStride], __ATOMIC_ACQUIRE);
  }
};

// All empty, with no fallthrough, so that the first call through a handle needs no test of its own.
KEYWAY_INTERNAL_NOT_ABI_1 extern const DispatchTable kUnboundTable;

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
  const DispatchTable* table;
  const Signature* signature;   // The caller's. In a boxed call, only its parameters are set.
  void* result;                 // Room for the result, or for its address if it is a reference.
  const TypeInfo* result_type;  // Null until there is a result.
  const Ownership* result_ownership;  // Null unless there is a result to destroy.
};

// The ways into the dispatcher.
enum class Entrance : unsigned char {
  kCall,
  kBoxedCall,
  // The rest go on with a call that has begun. They read no thread state, and are not events.
  kRedispatch,
  kDecline,  // A kernel passes the call to what it hides.
  kRetry,    // The kernel that the call had found was destroyed before it could start.
};

constexpr bool IsCall(Entrance entrance) { return entrance <= Entrance::kBoxedCall; }

// Runs a kernel between its callbacks.
void RunObserved(const KernelCode& kernel, Frame& frame, KeySet keys);

// Runs a kernel, which leaves its result in the frame.
[[gnu::always_inline]] inline void Run(const KernelCode& kernel, Frame& frame, Entrance entrance,
                                       KeySet keys) {
  if (IsCall(entrance) && __builtin_expect(IsWatched(process_context.operator_gate), 1)) {
    return RunObserved(kernel, frame, keys);
  }
  kernel.boxed(kernel, frame, keys);
}

// For when the table has nothing: a handle's first call, a run-time layer, an entry that depends on
// the backend, a trace, a missing kernel or a registration seen half done. `handle` may be null if
// the frame's table is bound.
[[gnu::cold]] void DispatchRare(Frame& frame, const Handle* handle, KeySet wanted,
                                Entrance entrance);

// The boxed path: runs what `wanted` selects.
[[gnu::always_inline]] inline void Dispatch(Frame& frame, const Handle* handle, KeySet wanted,
                                            Entrance entrance) {
  const KeySet keys = frame.table->WithoutFallthroughs(wanted);
  const KernelCode* const kernel = frame.table->KernelFor(keys);
  if (__builtin_expect(kernel == nullptr, 0)) return DispatchRare(frame, handle, wanted, entrance);
  Run(*kernel, frame, entrance, keys);
}

// Runs what `declining` hides at the highest of `keys`. Throws if it hides nothing.
void RunHidden(const KernelCode& declining, Frame& frame, KeySet keys);

// Room for a result of type R.
template <class R>
class ResultStorage {
 public:
  // NOLINTBEGIN(modernize-use-equals-default): with the union, the defaults would be deleted.
  ResultStorage() {}
  ~ResultStorage() {}
  // NOLINTEND(modernize-use-equals-default)

  void* address() { return AddressOf(stored_); }

  // Moves the result out, and destroys what is left.
  R Take() {
    if constexpr (std::is_reference_v<R>) {
      return static_cast<R>(*static_cast<Bare<R>*>(stored_));
    } else if constexpr (!std::is_void_v<R>) {
      struct Destroyer {
        Bare<R>* value;
        ~Destroyer() { Lifetime<Bare<R>>::Destroy(value); }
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
  std::uintptr_t outer_address_;
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_INTERNAL_CALL_H_
