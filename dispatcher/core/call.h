// What a call site shares with the runtime.
//
// A table entry is what an operator's table holds for one key. On the fast path, a call loads the
// entry for its highest key and jumps to that function. If the entry is null or a callback is
// watching, the call takes the slow path, where it is boxed: described by a Frame, which code that
// does not know the operator's C++ signature can read.

#ifndef KEYWAY_DISPATCHER_CORE_CALL_H_
#define KEYWAY_DISPATCHER_CORE_CALL_H_

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "keyway/dispatcher/base/relaxed.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_bits.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/version.h"

namespace keyway::internal {

// A kernel's typed entry point, whose real type is R (*)(Passed<Args>..., KeySet). The keys come
// last so that a kernel which does not want them finds its arguments already in the right
// registers.
using ErasedFunction = void (*)();

struct Frame;

// The two ways to call one kernel, and the callable object behind them, if there is one.
struct KernelCode {
  // Runs the kernel on a frame's arguments, and leaves the result in the frame.
  void (*boxed)(const KernelCode& code, Frame& frame, KeySet keys) = nullptr;
  ErasedFunction typed = nullptr;  // Null if the kernel needs `state`.
  void* state = nullptr;
};

// What the fast path reads. Registration changes it in place, a word at a time, while other threads
// call. A caller that sees half a change finds the old kernel, the new kernel or null. Null sends
// the caller to the slow path, which looks again, under the registry's lock if need be.
struct JumpTable {
  // The table entries, by key index; the last is for a call with no key. Stored with release by
  // TableWriter, and loaded with acquire. Entries are always null for keys that rank out of bit
  // order, and while a trace is on, so the fast path needs no test for either.
  ErasedFunction functions[kKeyCount + 1];
  // The keys that are not fallthroughs. Read and written with relaxed atomics. It follows the
  // backends' entries so that a typical call finds both close together in memory.
  std::uint64_t mask;

  KeySet WithoutFallthroughs(KeySet keys) const {
    return KeySet::FromBits(AndRelaxed(keys.bits(), mask));
  }
  ErasedFunction FunctionFor(KeySet keys) const {
    return __atomic_load_n(&functions[LowestBitFast(keys.bits())], __ATOMIC_ACQUIRE);
  }
};

struct OperatorRecord;

// What a keyway::Operator points at. An operator of another runtime has only this and its record.
struct OperatorHead {
  const OperatorRecord* record;  // Its names and types. See operator_record.h.
  std::uint32_t id;
  std::uint16_t arity;
  bool returns_void;
  bool is_external;
};

// The part of an operator's Entry (see entry.h) that inlined call sites read.
struct DispatchTable : OperatorHead, JumpTable {
  // The table entries for boxed calls. Unlike `functions`, these include fallbacks and kernels with
  // state. The entry for key index i is kernels[i * kKernelStride]: 512 operators interleave their
  // entries so that each key fills one page, and the pages of unused keys take no memory.
  const KernelCode** kernels;
  static constexpr std::size_t kKernelStride = 512;
  // Null until the kernel for some layer depends on the call's backend. From then on, that layer's
  // entries in `functions` and `kernels` are null, and this array has a table for each backend,
  // followed by one for calls that have no backend.
  const JumpTable* const* by_backend;

  // The table for the highest backend in `keys`, from which the fallthroughs must have been
  // removed. Null if the operator has no tables by backend. Null too if a run-time backend must be
  // ranked against another, since the code for that would make every caller save registers.
  const JumpTable* ForBackendOf(KeySet keys) const {
    const JumpTable* const* const tables = __atomic_load_n(&by_backend, __ATOMIC_ACQUIRE);
    const std::uint64_t backends = keys.bits() >> kFirstBackendIndex;
    const auto index = static_cast<unsigned>(__builtin_ctzll(backends | (1U << kBackendCount)));
    if (tables == nullptr || (index < kRunTimeKeysOfAKind && (backends & (backends - 1)) != 0))
      return nullptr;
    return __atomic_load_n(&tables[index], __ATOMIC_ACQUIRE);
  }
  const KernelCode* KernelFor(KeySet keys) const {
    return __atomic_load_n(&kernels[LowestBitFast(keys.bits()) * kKernelStride], __ATOMIC_ACQUIRE);
  }
};

// The table that every handle points at before its first use. All its entries are null, so the
// first call reaches the slow path and binds the handle, and no call has to test for being first.
inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
extern const DispatchTable kUnboundTable;
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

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
  // Not for the frame of an external event, which only callbacks see.
  const DispatchTable& table() const { return *static_cast<const DispatchTable*>(op); }

  void** arguments;
  const OperatorHead* op;
  // The caller's signature. Operator::CallBoxed sets only its parameters.
  const Signature* signature;
  void* result;                 // Room for the result, or for its address if it is a reference.
  const TypeInfo* result_type;  // Null until there is a result.
  const Ownership* result_ownership;  // Null unless there is a result to destroy.
};

// The ways into the dispatcher.
enum class Entrance : unsigned char {
  kCall,
  kBoxedCall,
  // The rest continue a call that has already begun. They read no thread state and run no
  // callbacks.
  kRedispatch,
  kDecline,  // A kernel passes the call on to the kernel that it hides.
  kRetry,    // The kernel that the call had found was destroyed before it could start.
};

constexpr bool IsCall(Entrance entrance) { return entrance <= Entrance::kBoxedCall; }

// The core knows callbacks only through `call_runner` and ObserveReroute.

// Runs a boxed call's kernel between the callbacks that want to see it, if there are any. The
// events layer replaces it, with release, whenever it knows a quicker one.
using CallRunner = void (*)(const KernelCode& kernel, Frame& frame, KeySet keys);
inline namespace KEYWAY_INTERNAL_ABI_NAMESPACE {
extern CallRunner call_runner;
}  // namespace KEYWAY_INTERNAL_ABI_NAMESPACE

// Says that a call now goes to `backend`, or to that backend's fallback. The events layer defines
// it, and only that layer can raise a gate. It is weak, so that a program without callbacks need
// not link the layer.
[[gnu::weak]] void ObserveReroute(const Frame& frame, Key backend, bool falls_back) noexcept;

// Runs a kernel, which leaves its result in the frame.
[[gnu::always_inline]] inline void Run(const KernelCode& kernel, Frame& frame, Entrance entrance,
                                       KeySet keys) {
  // A typed call is seldom boxed unless it is watched, so it does not ask first.
  if (entrance == Entrance::kCall || (IsCall(entrance) && IsWatched(process_context.operator_gate)))
    return __atomic_load_n(&call_runner, __ATOMIC_ACQUIRE)(kernel, frame, keys);
  kernel.boxed(kernel, frame, keys);
}

// Dispatches a call whose boxed table entry is null. The cause may be a handle's first call, a
// run-time layer, a kernel that depends on the backend, a trace, a missing kernel, or a
// registration in progress on another thread. `handle` may be null unless the frame's table is
// kUnboundTable.
[[gnu::cold]] void DispatchRare(Frame& frame, const Handle* handle, KeySet wanted,
                                Entrance entrance);

// Dispatches a boxed call: runs the kernel for the highest key in `wanted` that is not a
// fallthrough.
[[gnu::always_inline]] inline void Dispatch(Frame& frame, const Handle* handle, KeySet wanted,
                                            Entrance entrance) {
  const KeySet keys = frame.table().WithoutFallthroughs(wanted);
  const KernelCode* const kernel = frame.table().KernelFor(keys);
  if (__builtin_expect(kernel == nullptr, 0)) return DispatchRare(frame, handle, wanted, entrance);
  Run(*kernel, frame, entrance, keys);
}

// Runs the kernel that `declining` hides at the highest of `keys`. Throws if there is none.
void RunHidden(const KernelCode& declining, Frame& frame, KeySet keys);

// Uninitialised storage, in which a kernel constructs its result of type R. For a reference, it
// holds the address.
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

// Lives for one call or redispatch, in a debug build or under the dispatch trace. The constructor
// throws if the thread is redispatching endlessly, or recursing so deeply that its stack is nearly
// full.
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

#endif  // KEYWAY_DISPATCHER_CORE_CALL_H_
