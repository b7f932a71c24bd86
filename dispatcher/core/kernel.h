// Turns a function or a callable into the two entry points of a kernel: a typed one for the table,
// and a boxed one for calls that have left the fast path.

#ifndef KEYWAY_DISPATCHER_CORE_KERNEL_H_
#define KEYWAY_DISPATCHER_CORE_KERNEL_H_

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/hidden_kernel.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway::internal {

// What a registration hands to the runtime.
struct NewKernel {
  KernelCode code;
  const Signature* signature = nullptr;    // Null if it takes a BoxedCall.
  void (*destroy)(void* state) = nullptr;  // Null if there is no state to destroy.
};

// The next three classes are the sources from which a kernel's callable can come. In each,
// Get(KernelCode::state) returns the callable.

template <auto Function>
struct NamedFunction {
  static constexpr bool kStateless = true;
  static constexpr auto Get(void* /*state*/) { return Function; }
};

// A class without data, such as a lambda that captures nothing: any object of it will do.
template <class F>
struct EmptyCallable {
  static constexpr bool kStateless = true;
  static F Get(void* /*state*/) { return __builtin_bit_cast(F, char{}); }
};

template <class F>
struct StoredCallable {
  static constexpr bool kStateless = false;
  static decltype(auto) Get(void* state) {
    if constexpr (std::is_pointer_v<F>) {
      return reinterpret_cast<F>(state);
    } else {
      return *static_cast<F*>(state);
    }
  }
};

template <class F>
using CallableSource = std::conditional_t<std::is_empty_v<F> && std::is_trivially_copyable_v<F>,
                                          EmptyCallable<F>, StoredCallable<F>>;

// Puts `callable` in the kernel's `state`: a function pointer directly, and an object with data as
// a copy on the heap.
template <class F>
NewKernel Store(NewKernel kernel, [[maybe_unused]] F callable) {
  if constexpr (std::is_pointer_v<F>) {
    kernel.code.state = reinterpret_cast<void*>(callable);
    if (callable == nullptr) kernel.code.boxed = nullptr;  // Makes the registration throw.
  } else if constexpr (!CallableSource<F>::kStateless) {
    kernel.code.state = new F(std::move(callable));
    kernel.destroy = [](void* state) { delete static_cast<F*>(state); };
  }
  return kernel;
}

// The function type of a callable with one plain call operator.
template <class R, class... P>
auto FunctionOf(R (*)(P...)) -> R (*)(P...);
template <class R, class C, class... P>
auto FunctionOf(R (C::*)(P...)) -> R (*)(P...);
template <class R, class C, class... P>
auto FunctionOf(R (C::*)(P...) const) -> R (*)(P...);
template <class F>
auto FunctionOf(const F&) -> decltype(FunctionOf(&F::operator()));

template <class F>
using DeclaredFunction = std::remove_pointer_t<decltype(FunctionOf(std::declval<F>()))>;

// A function type with its parameters' references and const taken off.
template <class Function>
struct Undecorated;
template <class R, class... P>
struct Undecorated<R(P...)> {
  using Type = R(Bare<P>...);
};

// The signature of the operator that a kernel of this function type serves.
template <class Function>
struct WithoutKeys {
  using Type = Function;
};
template <class R, class... P>
struct WithoutKeys<R(KeySet, P...)> {
  using Type = R(P...);
};
template <class R, class Signature, class... P>
struct WithoutKeys<R(HiddenKernel<Signature>, P...)> {
  using Type = Signature;
};

// Whether a function takes by value an argument that is given as a non-const reference.
template <class... Args, class R, class... P>
constexpr bool CopiesAWrittenArgument(R (* /*function*/)(P...)) {
  if constexpr (sizeof...(P) != sizeof...(Args)) {
    return false;
  } else {
    return ((PassingOf<Args&&>() == Passing::kMutableRef && !std::is_reference_v<P>) || ...);
  }
}

// Whether F can be called with these arguments and returns exactly R, converting none of them.
template <class F, class R, class... Args>
constexpr bool Accepts() {
  if constexpr (!std::is_invocable_v<F&, Args...>) {
    return false;
  } else if constexpr (kHas<DeclaredFunction, F>) {
    return std::is_same_v<typename Undecorated<DeclaredFunction<F>>::Type, R(Bare<Args>...)> &&
           !CopiesAWrittenArgument<Args...>(static_cast<DeclaredFunction<F>*>(nullptr));
  } else {
    return std::is_same_v<std::invoke_result_t<F&, Args...>, R>;
  }
}

// Whether F is declared to take a BoxedCall, and so serves any signature.
template <class F>
constexpr bool IsBoxed() {
  if constexpr (kHas<DeclaredFunction, F>) {
    return std::is_same_v<DeclaredFunction<F>, void(BoxedCall&)>;
  } else {
    return false;
  }
}

// The boxed entry point of a fallback, or of any other kernel that takes a BoxedCall.
struct FallbackRunner {
  // Cleans up the call if the fallback throws. A destructor does this, rather than a catch block,
  // because this header must compile without exceptions.
  struct Unfinished {
    ~Unfinished() {
      if (call != nullptr) call->Abandon();
    }
    BoxedCall* call;
  };

  template <class Source>
  static void Run(const KernelCode& code, Frame& frame, KeySet keys) {
    BoxedCall call(code, frame, keys);
    Unfinished guard{&call};
    Source::Get(code.state)(call);
    call.Finish();
    guard.call = nullptr;
  }
};

// What a kernel takes before the operator's arguments, or in place of them.
enum class Form : unsigned char { kPlain, kWithKeys, kWithHidden, kBoxed, kMisfit };

// It is outside KernelThunk, so that all the functions of one type share the work.
template <class Callable, class R, class... Args>
constexpr Form FormOf() {
  if constexpr (IsBoxed<Callable>()) {
    return Form::kBoxed;
  } else if constexpr (Accepts<Callable, R, Args&&...>()) {
    return Form::kPlain;
  } else if constexpr (Accepts<Callable, R, KeySet, Args&&...>()) {
    return Form::kWithKeys;
  } else {
    return Accepts<Callable, R, HiddenKernel<R(Args...)>, Args&&...>() ? Form::kWithHidden
                                                                       : Form::kMisfit;
  }
}

// Generates the typed and the boxed entry point of one kernel.
template <class Source, class OpSignature>
struct KernelThunk;

template <class Source, class R, class... Args>
struct KernelThunk<Source, R(Args...)> {
  using Callable = Bare<decltype(Source::Get(nullptr))>;
  using Hidden = HiddenKernel<R(Args...)>;

  static constexpr Form kForm = FormOf<Callable, R, Args...>();

  // This and Unbox are inlined even in a debug build, where their frames would only be in the way.
  [[gnu::always_inline]] static R Run(void* state, Passed<Args>... args,
                                      [[maybe_unused]] KeySet keys) {
    if constexpr (kForm == Form::kPlain) {
      return Source::Get(state)(static_cast<Args&&>(args)...);
    } else {
      return Source::Get(state)(keys, static_cast<Args&&>(args)...);
    }
  }

  static R Typed(Passed<Args>... args, KeySet keys) {
    return Run(nullptr, static_cast<Args&&>(args)..., keys);
  }

  template <std::size_t... I>
  [[gnu::always_inline]] static R Unbox([[maybe_unused]] const KernelCode& code,
                                        [[maybe_unused]] const Frame& frame, KeySet keys,
                                        std::index_sequence<I...> /*indices*/) {
    if constexpr (kForm == Form::kWithHidden) {
      return Source::Get(code.state)(Access::Make<Hidden>(&code, &frame.table(), keys),
                                     TakePart<Args>(frame.arguments[I])...);
    } else if constexpr (Source::kStateless) {
      // Through Typed, so that a large kernel is not inlined twice.
      return Typed(TakePart<Args>(frame.arguments[I])..., keys);
    } else {
      return Run(code.state, TakePart<Args>(frame.arguments[I])..., keys);
    }
  }

  static void Boxed(const KernelCode& code, Frame& frame, KeySet keys) {
    constexpr std::index_sequence_for<Args...> kIndices;
    if constexpr (std::is_void_v<R>) {
      Unbox(code, frame, keys, kIndices);
    } else if constexpr (std::is_reference_v<R>) {
      R result = Unbox(code, frame, keys, kIndices);
      ::new (frame.result) void*(AddressOf(result));
      frame.result_type = &kTypeInfo<Bare<R>>;
    } else {
      ::new (frame.result) Bare<R>(Unbox(code, frame, keys, kIndices));
      frame.result_type = &kTypeInfo<Bare<R>>;
      frame.result_ownership = &kOwnership<Bare<R>>;
    }
  }

  using TypedPointer = R (*)(Passed<Args>..., KeySet);

  static constexpr auto BoxedEntry() -> decltype(KernelCode::boxed) {
    if constexpr (kForm == Form::kBoxed) {
      return &FallbackRunner::Run<Source>;
    } else if constexpr (kForm != Form::kMisfit) {
      return &Boxed;
    } else {
      return nullptr;
    }
  }
  static constexpr TypedPointer TypedEntry() {
    if constexpr (kForm < Form::kWithHidden && Source::kStateless) {
      return &Typed;
    } else {
      return nullptr;
    }
  }

  static NewKernel Make() {
    // With a plain bool, clang adds no note that spells the comparison out.
    constexpr bool kFits = kForm != Form::kMisfit;
    static_assert(kFits,
                  "keyway: this kernel does not fit the operator. It must take the operator's "
                  "argument types, after an optional keyway::KeySet, and return its result type. "
                  "It must not take by value what the operator takes by non-const reference");
    return {{BoxedEntry(), reinterpret_cast<ErasedFunction>(TypedEntry())},
            kForm == Form::kBoxed ? nullptr : &kSignature<R, Args...>};
  }
};

template <auto Function, class OpSignature>
NewKernel MakeKernel() {
  return KernelThunk<NamedFunction<Function>, OpSignature>::Make();
}

template <class OpSignature, class F>
NewKernel MakeKernel(F callable) {
  return Store(KernelThunk<CallableSource<F>, OpSignature>::Make(), std::move(callable));
}

// The operator signature that a kernel registered by name implies.
template <class F>
using ImpliedSignature = typename WithoutKeys<DeclaredFunction<F>>::Type;

template <class F>
NewKernel MakeFallback(F callable) {
  static_assert(std::is_invocable_v<F&, BoxedCall&>,
                "keyway: a fallback or a boxed kernel must take a keyway::BoxedCall&");
  return Store({{&FallbackRunner::Run<CallableSource<F>>}}, std::move(callable));
}

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_KERNEL_H_
