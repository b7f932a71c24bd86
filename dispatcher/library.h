// Registration of keys, operators and kernels.
//
//   KEYWAY_LIBRARY(nn, lib) {
//     lib.Keys({kCpu, kAutograd, kLogging});
//     lib.Kernel<&AddCpu>(add, kCpu);
//     lib.Kernel<&AddAutograd>(add, kAutograd);
//     lib.Fallback(kLogging, &Log);
//   }

#ifndef KEYWAY_DISPATCHER_LIBRARY_H_
#define KEYWAY_DISPATCHER_LIBRARY_H_

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "keyway/dispatcher/boxed_call.h"  // IWYU pragma: export
#include "keyway/dispatcher/core/kernel.h"
#include "keyway/dispatcher/hidden_kernel.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/op.h"  // IWYU pragma: export
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway {

class Library;

namespace internal {
struct CKernel;
struct Owner;
bool RunLibraryBlock(const char* name, void (*block)(Library&));
}  // namespace internal

// What a registration does when its place is taken.
enum class Conflict : unsigned char {
  // Throws, with both source locations, unless all that are there are overrides. It goes beneath
  // those, so that it does not matter which was loaded first.
  kRefuse,
  // Goes on top. What it hides comes back when it is undone.
  kOverride,
};
inline constexpr Conflict kOverride = Conflict::kOverride;

// Owns registrations, and undoes them when it is destroyed. Libraries may be destroyed in any
// order, so give each set of registrations that is to be undone together one of its own.
//
// One Library is for one thread at a time, but registering and undoing are safe while other threads
// call operators or use other Libraries. Each step takes the registry's lock and about a
// microsecond; one that concerns all operators takes a tenth of that for each. A step that throws
// has registered no kernel. Undoing never waits for a running kernel.
class Library {
 public:
  Library() = default;
  Library(Library&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)) {}
  Library& operator=(Library other) noexcept {
    std::swap(owner_, other.owner_);
    return *this;
  }
  ~Library();

  // Gives keys their names in errors, traces and profiles. Registering anything at a key does so
  // too. Throws if a live Library knows one of these priorities by another name, or another key by
  // one of these names.
  void Keys(std::initializer_list<Key> keys, SourceLocation where = SourceLocation::Here());

  // New keys, for a plugin that cannot know which priorities are free. They never collide with
  // declared keys. NewBackend outranks the declared backends. The others rank right next to the key
  // that they are given, and a call that stops at one of them takes the slower, boxed path. A
  // process can hold four backends and four layers at a time, and a key must not be used once its
  // Library is gone.
  Key NewBackend(std::string_view name, SourceLocation where = SourceLocation::Here());
  Key NewBackendBelow(Key declared_backend, std::string_view name,
                      SourceLocation where = SourceLocation::Here());
  Key NewLayerAbove(Key layer, std::string_view name,
                    SourceLocation where = SourceLocation::Here());
  Key NewLayerBelow(Key layer, std::string_view name,
                    SourceLocation where = SourceLocation::Here());

  // Includes `key` in the calls of every thread. ExcludeKeys still wins. If this Library also has
  // the layer's fallback, calls that are under way when it is destroyed skip the layer.
  void IncludeEverywhere(Key key, SourceLocation where = SourceLocation::Here());

  // Defines an operator, so that it is listed before it has a kernel. That is never undone.
  template <class Signature>
  void Def(const Op<Signature>& op) {
    static_cast<void>(Operator(op));
  }

  // Registers the kernel for `op` at a key, or at {layer, backend}. It takes the operator's
  // arguments, optionally after the call's KeySet or a HiddenKernel, and may take `const T&` for a
  // `T`. Or it is a boxed kernel, `void(BoxedCall&)`. Given as a template argument it can be
  // inlined into the function that calls jump to.
  template <auto Function, class Signature>
  [[gnu::always_inline]] void Kernel(const Op<Signature>& op, const KernelPlace& place,
                                     Conflict conflict = Conflict::kRefuse,
                                     SourceLocation where = SourceLocation::Here()) {
    using Thunk = internal::KernelThunk<internal::NamedFunction<Function>, Signature>;
    constexpr auto kBoxed = Thunk::BoxedEntry();
    constexpr auto kTyped = Thunk::TypedEntry();
    AddFunction(op, place, kBoxed, kTyped, where.file, where.line, conflict);
  }

  // Registers any callable as the kernel. A lambda that captures nothing is as fast as a template
  // argument. A function pointer or a callable with state is reached through the boxed path, may
  // run on many threads at once, and is destroyed once this Library has gone and the last call has
  // left it. That happens outside keyway's locks, on the thread that destroys the Library or on
  // that of the last call.
  template <class Signature, class F>
  void Kernel(const Op<Signature>& op, KernelPlace place, F callable,
              Conflict conflict = Conflict::kRefuse,
              SourceLocation where = SourceLocation::Here()) {
    const Operator target = op;
    Add(target, place, internal::MakeKernel<Signature>(std::move(callable)), conflict, where);
  }

  // Registers a kernel by the operator's full name, for code that cannot see its handle. The
  // signatures are compared here or when the operator is defined, whichever is later.
  // ValidateOperators() finds misspelt names.
  template <auto Function>
  void Kernel(std::string_view name, KernelPlace place, Conflict conflict = Conflict::kRefuse,
              SourceLocation where = SourceLocation::Here()) {
    using Signature = internal::ImpliedSignature<decltype(Function)>;
    Add(name, place, internal::MakeKernel<Function, Signature>(), conflict, where);
  }
  template <class F>
  void Kernel(std::string_view name, KernelPlace place, F callable,
              Conflict conflict = Conflict::kRefuse,
              SourceLocation where = SourceLocation::Here()) {
    using Signature = internal::ImpliedSignature<F>;
    Add(name, place, internal::MakeKernel<Signature>(std::move(callable)), conflict, where);
  }

  // Registers the kernel for every backend that has none of its own, and for calls with no key.
  template <auto Function, class Signature>
  void Default(const Op<Signature>& op, Conflict conflict = Conflict::kRefuse,
               SourceLocation where = SourceLocation::Here()) {
    const Operator target = op;
    AddDefault(target, internal::MakeKernel<Function, Signature>(), conflict, where);
  }
  template <class Signature, class F>
  void Default(const Op<Signature>& op, F callable, Conflict conflict = Conflict::kRefuse,
               SourceLocation where = SourceLocation::Here()) {
    const Operator target = op;
    AddDefault(target, internal::MakeKernel<Signature>(std::move(callable)), conflict, where);
  }

  // Registers a kernel that is made of other operators, such as `linear`. It serves as a default
  // kernel does, and also runs in place of `layers`, which then see its parts. On a backend for
  // which `op` has a kernel, or if it has a default kernel, those layers need entries of their own.
  template <auto Function, class Signature>
  void Composite(const Op<Signature>& op, KeySet layers, Conflict conflict = Conflict::kRefuse,
                 SourceLocation where = SourceLocation::Here()) {
    const Operator target = op;
    AddComposite(target, layers, internal::MakeKernel<Function, Signature>(), conflict, where);
  }
  template <class Signature, class F>
  void Composite(const Op<Signature>& op, KeySet layers, F callable,
                 Conflict conflict = Conflict::kRefuse,
                 SourceLocation where = SourceLocation::Here()) {
    const Operator target = op;
    AddComposite(target, layers, internal::MakeKernel<Signature>(std::move(callable)), conflict,
                 where);
  }

  // Kernel, Default and Composite with a boxed kernel, for an operator whose C++ signature is not
  // at hand.
  template <class F>
  void Kernel(Operator op, KernelPlace place, F callable, Conflict conflict = Conflict::kRefuse,
              SourceLocation where = SourceLocation::Here()) {
    Add(op, place, internal::MakeFallback(std::move(callable)), conflict, where);
  }
  template <class F>
  void Default(Operator op, F callable, Conflict conflict = Conflict::kRefuse,
               SourceLocation where = SourceLocation::Here()) {
    AddDefault(op, internal::MakeFallback(std::move(callable)), conflict, where);
  }
  template <class F>
  void Composite(Operator op, KeySet layers, F callable, Conflict conflict = Conflict::kRefuse,
                 SourceLocation where = SourceLocation::Here()) {
    AddComposite(op, layers, internal::MakeFallback(std::move(callable)), conflict, where);
  }

  // Registers a `void(BoxedCall&)` for every operator that has nothing else at `place`.
  template <class F>
  void Fallback(KernelPlace place, F callable, Conflict conflict = Conflict::kRefuse,
                SourceLocation where = SourceLocation::Here()) {
    AddFallback(place, internal::MakeFallback(std::move(callable)), conflict, where);
  }

  // Makes calls skip a key, at no cost: those to `op`, or those to every operator that has nothing
  // else there. These take the place of a kernel and of a fallback.
  void Fallthrough(Operator op, KernelPlace place, Conflict conflict = Conflict::kRefuse,
                   SourceLocation where = SourceLocation::Here());
  void Fallthrough(KernelPlace place, Conflict conflict = Conflict::kRefuse,
                   SourceLocation where = SourceLocation::Here());

 private:
  friend bool internal::RunLibraryBlock(const char* name, void (*block)(Library&));
  friend struct internal::CKernel;

  // A framework registers thousands of kernels, so all that can be is kept out of each call site.
  template <class Signature, class Typed>
  [[gnu::noinline]] void AddFunction(const Op<Signature>& op, const KernelPlace& place,
                                     decltype(internal::KernelCode::boxed) boxed, Typed typed,
                                     const char* file, int line, Conflict conflict) {
    const Operator target = op;
    Add(target, place, {{boxed, reinterpret_cast<internal::ErasedFunction>(typed)}}, conflict,
        {file, line});
  }
  void Add(Operator op, KernelPlace place, const internal::NewKernel& kernel, Conflict conflict,
           SourceLocation where);
  void Add(std::string_view name, KernelPlace place, const internal::NewKernel& kernel,
           Conflict conflict, SourceLocation where);
  void AddDefault(Operator op, const internal::NewKernel& kernel, Conflict conflict,
                  SourceLocation where);
  void AddComposite(Operator op, KeySet layers, const internal::NewKernel& kernel,
                    Conflict conflict, SourceLocation where);
  void AddFallback(KernelPlace place, const internal::NewKernel& kernel, Conflict conflict,
                   SourceLocation where);
  Key AddBackend(std::optional<Key> below, std::string_view name, SourceLocation where);
  internal::Owner& owner();

  internal::Owner* owner_ = nullptr;
};

// The key that some live Library knows by this name. Safe on any thread; it takes a lock.
std::optional<Key> FindKey(std::string_view name);

}  // namespace keyway

// Starts a block of registrations that runs when its program or shared library is loaded. They are
// never undone, so they serve static destructors, and the shared library is never unloaded. An
// error in the block ends the program with its message.
//
// Give each block its own `name`. Where blocks of one binary override the same place, the name that
// sorts last wins, whatever the link order.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEYWAY_LIBRARY(name, lib)                                                    \
  extern "C" [[gnu::weak, gnu::visibility("default")]] void keyway_library_##name(); \
  extern "C" void keyway_library_##name() {}                                         \
  static void KeywayLibraryBlock_##name(::keyway::Library&);                         \
  [[maybe_unused]] static const bool keyway_library_ran_##name =                     \
      ::keyway::internal::RunLibraryBlock(#name, &KeywayLibraryBlock_##name);        \
  static void KeywayLibraryBlock_##name([[maybe_unused]] ::keyway::Library& lib)
// NOLINTEND(bugprone-macro-parentheses)

// At namespace scope, makes the linker keep the block `name`. Without it, a linker drops a static
// library's member, and under --as-needed a shared library, that nothing else refers to. The
// reference is a call, since --gc-sections would drop a mere pointer.
#define KEYWAY_LINK_LIBRARY(name)                                         \
  extern "C" [[gnu::visibility("default")]] void keyway_library_##name(); \
  [[maybe_unused]] static const bool keyway_library_link_##name = (keyway_library_##name(), true)

#endif  // KEYWAY_DISPATCHER_LIBRARY_H_
