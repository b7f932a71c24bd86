#ifndef KEYWAY_DISPATCHER_BOXED_CALL_H_
#define KEYWAY_DISPATCHER_BOXED_CALL_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

// A call to any operator, as a fallback or a boxed kernel sees it. The fallback must either pass
// the call on or supply the result.
//
//   void Log(keyway::BoxedCall& call) {
//     std::cerr << call.op().name() << "\n";
//     call.Redispatch();
//   }
//
// It belongs to the calling thread and lasts until the fallback returns. The arguments are the
// caller's own objects; only replacing one allocates or copies.
class BoxedCall {
 public:
  BoxedCall(const BoxedCall&) = delete;
  BoxedCall& operator=(const BoxedCall&) = delete;

  Operator op() const { return internal::Access::Make<Operator>(frame_.op); }

  // The call's keys, and the highest of them, at which this fallback is registered.
  KeySet keys() const { return keys_; }
  Key key() const { return keys_.Highest(); }

  // Their names are op().arg_name(i). A redispatch consumes those taken by value.
  Arguments args() const { return internal::Access::Make<Arguments>(&frame_); }

  // Gives the kernels below another value of the same type, moved or copied from `value`; the
  // caller's is untouched. The keys stay as they are. Throws for another type, and for a parameter
  // that is a non-const reference, span or pointer to a class, whose caller would lose the kernel's
  // writes.
  void SetArg(std::size_t index, ValueView value);
  // SetArg for an OwnedValue. The call also keeps whatever the value's spans refer to.
  template <class Owned, class = std::enable_if_t<std::is_same_v<Owned, OwnedValue>>>
  void SetArg(std::size_t index, Owned&& value) {
    SetOwnedArg(index, std::forward<Owned>(value));
  }

  // SetArg for an argument that op().writes_arg(). After the redispatch, WriteBack must follow.
  void SetWrittenArg(std::size_t index, OwnedValue value);

  // Calls `write(T& original, const T& written)` for each T in those arguments, to bring the
  // kernel's writes to the caller. Where the parameter is const, it must write through the T and
  // not assign to it. A result that refers to a replacement then refers to the original. Throws if
  // the kernel has changed the number of Ts.
  template <class T, class Function>
  void WriteBack(Function write) {
    WriteBackEach(
        internal::kTypeInfo<T>,
        [](void* context, const void* written, void* original) {
          (*static_cast<Function*>(context))(*static_cast<T*>(original),
                                             *static_cast<const T*>(written));
        },
        &write);
  }

  // Passes the call on to the keys below key(), or to `keys`, and keeps the result in place of any
  // earlier one. To do so twice, first set again each argument that was consumed.
  void Redispatch();
  void Redispatch(KeySet keys);

  // Passes the call on to what this kernel hides at its own key, as HiddenKernel does.
  void Decline();

  // The result so far, which may be changed in place. Empty if there is none.
  ValueView result() const;

  // Supplies the result: moved or copied from `value` or, if the operator returns a reference, that
  // very object. Throws for another type. An empty view suits an operator that returns void.
  void SetResult(ValueView value);
  // SetResult for an OwnedValue. It also throws if the result would be a view of something that
  // `value` owns.
  template <class Owned, class = std::enable_if_t<std::is_same_v<Owned, OwnedValue>>>
  void SetResult(Owned&& value) {
    SetOwnedResult(std::forward<Owned>(value));
  }

 private:
  friend struct internal::Access;
  friend struct internal::FallbackRunner;
  struct Replacement;

  BoxedCall(const internal::KernelCode& kernel, internal::Frame& frame, KeySet keys)
      : kernel_(kernel), frame_(frame), keys_(keys) {}

  // Called when the fallback has returned.
  void Finish() {
    const auto has_result = reinterpret_cast<std::uintptr_t>(frame_.result_type) |
                            static_cast<std::uintptr_t>(frame_.table().returns_void);
    if (__builtin_expect(has_result == 0 || replacements_ != nullptr, 0)) CheckAndRestore();
  }
  void CheckAndRestore();
  // Called if the fallback or Finish has thrown.
  void Abandon() noexcept;
  void SetOwnedArg(std::size_t index, OwnedValue&& value);
  void SetOwnedResult(OwnedValue&& value);
  void Push(std::size_t index, OwnedValue value);
  void WriteBackEach(const internal::TypeInfo& type, internal::Replacer write, void* context);
  void RedispatchBelow();
  void LeaveBackend(KeySet keys) const;
  void ClearEarlierAttempt();
  void DropResult() noexcept;
  void RestoreArguments() noexcept;

  const internal::KernelCode& kernel_;
  internal::Frame& frame_;
  KeySet keys_;
  Replacement* replacements_ = nullptr;  // Newest first.
  std::uintptr_t attempts_ = 0;          // How many redispatches and declines have begun.
};

inline void BoxedCall::Redispatch() {
  // The usual case is a layer's first attempt, without a run-time layer. Then the keys below the
  // highest are simply the rest, and have already lost their fallthroughs. No recursion check is
  // needed, since the set shrinks at every step.
  const std::uint64_t bits = keys_.bits();
  const KeySet below = KeySet::FromBits(bits & (bits - 1));
  const internal::KernelCode* const kernel = frame_.table().KernelFor(below);
  const std::uint64_t unusual = (bits & internal::kRunTimeLayerBits) | attempts_ |
                                reinterpret_cast<std::uintptr_t>(frame_.result_type);
  const bool has_layer = bits << internal::kBackendCount != 0;
  if (__builtin_expect(unusual != 0 || kernel == nullptr || !has_layer, 0))
    return RedispatchBelow();
  attempts_ = 1;
  kernel->boxed(*kernel, frame_, below);
}

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_BOXED_CALL_H_
