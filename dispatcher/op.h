// All that a call site needs: operators, keys, key guards, ArgTraits and Error.

#ifndef KEYWAY_DISPATCHER_OP_H_
#define KEYWAY_DISPATCHER_OP_H_

#include <type_traits>

#include "keyway/dispatcher/arg_traits.h"  // IWYU pragma: export
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/error.h"       // IWYU pragma: export
#include "keyway/dispatcher/key_guards.h"  // IWYU pragma: export
#include "keyway/dispatcher/key_set.h"     // IWYU pragma: export
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway {

class Operator;

template <class Signature>
class Op;

// How keyway-gen and TypeMap pass a T: by value if it is small and trivial, or else as a const T&.
template <class T>
using In = std::conditional_t<internal::PassingOf<T>() == internal::Passing::kCopy, T, const T&>;

// A typed handle to an operator.
//
//   inline keyway::Op<Tensor(const Tensor&, const Tensor&)> add{
//       "nn::add(Tensor self, Tensor other) -> Tensor"};
//   Tensor c = add(a, b);
//
// It is constant-initialised and has no destructor, so it works before main and after it, on any
// thread. Handles of one name, in any shared library, are one operator; their signatures must
// agree. Declaring one instantiates nothing, so a header can hold thousands.
//
// A call takes no lock, allocates nothing and adds no copy of an argument. The exception is the
// first use of each handle, which looks the operator up under a lock.
template <class R, class... Args>
class Op<R(Args...)> {
 public:
  // `schema` is a schema in PyTorch's syntax, or just a name. It must outlive the handle's first
  // use, which throws if it is malformed or does not fit the signature.
  constexpr explicit Op(const char* schema) : handle_{&internal::kUnboundTable, schema} {}
  Op(const Op& other) : handle_{other.handle_.Table(), other.handle_.schema} {}
  Op& operator=(const Op&) = delete;

  // Runs the kernel for the highest of the arguments' keys and the included keys, less the excluded
  // keys and the fallthroughs. Throws Error if there is none, and whatever the kernel throws.
  [[gnu::always_inline]] R operator()(Args... args) const {
    const internal::ThreadContext& thread = internal::ThisThread();
    const KeySet wanted =
        internal::WithAmbientKeys((KeySet() | ... | internal::KeysOf(args)), thread);
#ifndef NDEBUG
    const internal::NestingCheck check(handle_, internal::Entrance::kCall, wanted);
#endif
    const internal::DispatchTable& table = *handle_.Table();
    const KeySet keys = table.WithoutFallthroughs(wanted);
    if (__builtin_expect(!internal::IsWatched(internal::process_context.operator_gate, thread),
                         1)) {
      const internal::ErasedFunction function = table.FunctionFor(keys);
      if (__builtin_expect(function != nullptr, 1)) {
        return Typed(function)(static_cast<Args&&>(args)..., keys);
      }
    }
    return SlowPath<internal::Entrance::kCall>(static_cast<Args&&>(args)..., keys, handle_);
  }

  // Runs the kernel for the highest of `keys`, less the fallthroughs. It reads no thread state and
  // runs no callbacks. A layer's kernel passes `keys.Below(its own key)`.
  [[gnu::always_inline]] R Redispatch(KeySet keys, Args... args) const {
#ifndef NDEBUG
    const internal::NestingCheck check(handle_, internal::Entrance::kRedispatch, keys);
#endif
    const internal::DispatchTable& table = *handle_.Table();
    const KeySet left = table.WithoutFallthroughs(keys);
    const internal::ErasedFunction function = table.FunctionFor(left);
    if (__builtin_expect(function == nullptr, 0)) {
      return SlowPath<internal::Entrance::kRedispatch>(static_cast<Args&&>(args)..., keys, handle_);
    }
    return Typed(function)(static_cast<Args&&>(args)..., left);
  }

 private:
  friend class Operator;

  explicit Op(internal::Handle handle) : handle_(handle) {}

  static const internal::Signature& signature() { return internal::kSignature<R, Args...>; }

  static auto Typed(internal::ErasedFunction function) {
    return reinterpret_cast<R (*)(internal::Passed<Args>..., KeySet)>(function);
  }

  // Handles a call that is watched, or whose table entry is null. It is out of line, so a program
  // has one copy for each signature rather than for each operator or call site. `kIsRare` says that
  // no table has an entry for the call. Each case is a function of its own, so that none saves
  // registers for another.
  template <internal::Entrance kEntrance, bool kIsRare = false>
  [[gnu::noinline]] static R SlowPath(internal::Passed<Args>... args, KeySet keys,
                                      const internal::Handle& handle) {
    const internal::DispatchTable& table = *handle.Table();
    const KeySet left = table.WithoutFallthroughs(keys);
    const internal::KernelCode* const kernel = kIsRare ? nullptr : table.KernelFor(left);
    if (!kIsRare && kernel == nullptr)
      return ByBackend<kEntrance>(static_cast<Args&&>(args)..., keys, handle);
    // Box the call: put the arguments' addresses and their types' descriptors in a Frame.
    void* arguments[sizeof...(Args) == 0 ? 1 : sizeof...(Args)] = {internal::AddressOf(args)...};
    internal::ResultStorage<R> result;
    internal::Frame frame;
    frame.arguments = &arguments[0];
    frame.op = &table;
    frame.signature = &signature();
    if constexpr (!std::is_void_v<R>) frame.result = result.address();
    frame.result_type = nullptr;
    frame.result_ownership = nullptr;
    if constexpr (kIsRare) {
      internal::DispatchRare(frame, &handle, keys, kEntrance);
    } else {
      internal::Run(*kernel, frame, kEntrance, left);
    }
    return result.Take();
  }

  // If the kernel depends on the call's backend, that backend's own table may have a function to
  // jump to, and the call need not be boxed.
  template <internal::Entrance kEntrance>
  [[gnu::noinline]] static R ByBackend(internal::Passed<Args>... args, KeySet keys,
                                       const internal::Handle& handle) {
    const internal::DispatchTable& table = *handle.Table();
    const KeySet left = table.WithoutFallthroughs(keys);
    if (!IsCall(kEntrance) ||
        !IsWatched(internal::process_context.operator_gate, internal::ThisThread())) {
      if (const internal::JumpTable* const own = table.ForBackendOf(left)) {
        const KeySet own_keys = own->WithoutFallthroughs(left);
        if (const internal::ErasedFunction function = own->FunctionFor(own_keys))
          return Typed(function)(static_cast<Args&&>(args)..., own_keys);
      }
    }
    return SlowPath<kEntrance, true>(static_cast<Args&&>(args)..., keys, handle);
  }

  internal::Handle handle_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_OP_H_
