#ifndef KEYWAY_DISPATCHER_HIDDEN_KERNEL_H_
#define KEYWAY_DISPATCHER_HIDDEN_KERNEL_H_

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway {

template <class Signature>
class HiddenKernel;

// What would run if a kernel were not there: the kernel that it overrides, or else the next that
// the dispatch rules name for its key. A kernel that serves only some cases takes this first.
//
//   Tensor AddSmall(keyway::HiddenKernel<Tensor(const Tensor&, const Tensor&)> hidden,
//                   const Tensor& a, const Tensor& b) {
//     return a.numel() > 16 ? hidden(a, b) : ...;
//   }
//
// Such a kernel is reached through the boxed path. This is valid until the kernel returns.
template <class R, class... Args>
class HiddenKernel<R(Args...)> {
 public:
  // The call's keys.
  KeySet keys() const { return keys_; }

  // Runs it with the same keys, and raises no event. Throws Error if nothing is hidden. Only the
  // first time after the operator's registrations have changed does it take a lock.
  R operator()(Args... args) const {
    void* arguments[] = {internal::AddressOf(args)..., nullptr};
    internal::ResultStorage<R> result;
    internal::Frame frame{&arguments[0],    table_,  &internal::kSignature<R, Args...>,
                          result.address(), nullptr, nullptr};
    internal::RunHidden(*declining_, frame, keys_);
    return result.Take();
  }

 private:
  friend struct internal::Access;

  HiddenKernel(const internal::KernelCode* declining, const internal::DispatchTable* table,
               KeySet keys)
      : declining_(declining), table_(table), keys_(keys) {}

  const internal::KernelCode* declining_;
  const internal::DispatchTable* table_;
  KeySet keys_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_HIDDEN_KERNEL_H_
