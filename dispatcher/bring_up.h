// Tools for a new backend: a fallback that runs its missing operators elsewhere, a layer that
// checks its kernels against a reference, and a report of what it has. Depend on
// @keyway//:bring_up.
//
//   lib.Fallback(kNpu, keyway::FallBackTo<Tensor>(kCpu, transfers));
//   lib.Fallback(kCheck, keyway::CompareWith<Tensor>(kCpu, transfers, &Difference));
//   std::cout << keyway::ReportCoverage();

#ifndef KEYWAY_DISPATCHER_BRING_UP_H_
#define KEYWAY_DISPATCHER_BRING_UP_H_

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "keyway/dispatcher/boxed_call.h"
#include "keyway/dispatcher/key_guards.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

// What runs an operator on a backend.
enum class Coverage : unsigned char {
  kNative,     // A kernel for that backend.
  kComposite,  // A composite, or a default kernel.
  kFallback,   // The backend's fallback, or by a fallthrough another backend.
  kMissing,
};

// Both take the registry's lock, and are safe on any thread. The report is for people. It lists the
// operators of each kind, for each backend that a Library knows.
Coverage CoverageOf(Operator op, Key backend);
std::string ReportCoverage();

// How a framework moves its tensors. They are called on the calling thread, with every layer
// excluded. A Tensor is a handle: its ArgTraits have kCopyable, and its copies share their memory.
template <class Tensor>
struct Transfers {
  // An equal tensor on `backend`, in new memory even if it is already there.
  std::function<Tensor(const Tensor& tensor, Key backend)> copy_to;
  // Makes `to` equal to `from`, which is on another backend. An operator may have changed its
  // shape.
  std::function<void(Tensor& to, const Tensor& from)> copy_into;
  // Equal for two handles of one tensor. Those then stay one tensor on the other backend.
  std::function<const void*(const Tensor& tensor)> id;
  // For a framework with views: equal for tensors that may share memory.
  std::function<const void*(const Tensor& tensor)> storage = nullptr;
};

namespace internal {

// Throws if the operator returns a view, which a copy cannot stand in for.
void CheckCanFallBack(const BoxedCall& call);
// Whether the parameter is a non-const reference, so that a kernel may make it another tensor.
bool IsAssignable(Operator op, std::size_t index);
// For an argument with no tensor, whether a second run can have it or a copy. That is not so of a
// device, nor of state that is written through a class or a pointer.
bool CanBeGivenTwice(const BoxedCall& call, std::size_t index);
[[noreturn]] void FailForDevice(const BoxedCall& call, std::size_t index);
// How two values differ, or "". Objects that carry keys, such as tensors, are not compared.
std::string DifferenceOfPlainParts(ValueView actual, ValueView expected);
// `index` is an argument's, or their number for the result.
[[noreturn]] void FailComparison(Operator op, Key backend, Key reference, const std::string& inputs,
                                 std::size_t index, const std::string& difference);

// The copies of one call's tensors on another backend.
template <class Tensor>
class Copies {
 public:
  Copies(const Transfers<Tensor>& transfers, Key backend)
      : transfers_(transfers), backend_(backend) {}

  OwnedValue Of(ValueView value) {
    return value.Replace<Tensor>([this](const Tensor& tensor) {
      // A tensor with no key is undefined, and has nothing to copy.
      if (KeysOf(tensor).empty()) return tensor;
      const auto known = by_id_.find(transfers_.id(tensor));
      return known != by_id_.end() ? known->second
                                   : Add(tensor, transfers_.copy_to(tensor, backend_));
    });
  }
  const Tensor& Add(const Tensor& tensor, const Tensor& copy) {
    return by_id_.emplace(transfers_.id(tensor), copy).first->second;
  }

 private:
  const Transfers<Tensor>& transfers_;
  const Key backend_;
  std::map<const void*, Tensor> by_id_;
};

template <class Tensor>
std::vector<const Tensor*> TensorsIn(ValueView value) {
  std::vector<const Tensor*> tensors;
  value.ForEach<Tensor>([&](const Tensor& each) { tensors.push_back(&each); });
  return tensors;
}

// Whether a run on copies must give what the call itself does.
template <class Tensor>
bool CanRunOnCopies(const BoxedCall& call, const Transfers<Tensor>& transfers) {
  std::map<const void*, std::set<const void*>> ids_by_storage;
  std::set<const void*> written;
  for (std::size_t i = 0; i < call.args().size(); ++i) {
    const std::vector<const Tensor*> tensors = TensorsIn<Tensor>(call.args()[i]);
    if (tensors.empty() && !CanBeGivenTwice(call, i)) return false;
    for (const Tensor* each : tensors) {
      if (!transfers.storage || KeysOf(*each).empty()) continue;
      ids_by_storage[transfers.storage(*each)].insert(transfers.id(*each));
      if (call.op().writes_arg(i)) written.insert(transfers.storage(*each));
    }
  }
  for (const void* storage : written) {
    if (ids_by_storage[storage].size() > 1) return false;
  }
  return true;
}

}  // namespace internal

// A backend's fallback. It copies the call's tensors to `target`, runs the call there, and brings
// the results and the writes back. An operator that takes a device, or whose schema says that it
// returns a view, is an Error.
template <class Tensor>
auto FallBackTo(Key target, Transfers<Tensor> transfers) {
  return [target, transfers = std::move(transfers)](BoxedCall& call) {
    internal::CheckCanFallBack(call);
    // The layers have already seen this call, and must not see the copies that it makes.
    const ExcludeKeys layers(KeySet::All() - KeySet::Backends());
    internal::Copies<Tensor> there(transfers, target);
    internal::Copies<Tensor> back(transfers, call.key());
    std::set<const Tensor*> callers;
    for (std::size_t i = 0; i < call.args().size(); ++i) {
      const std::vector<const Tensor*> own = internal::TensorsIn<Tensor>(call.args()[i]);
      callers.insert(own.begin(), own.end());
      // A kernel may allocate an `out` tensor that is undefined.
      const KeySet keys = call.args()[i].keys();
      if (own.empty() && keys.Has(call.key())) internal::FailForDevice(call, i);
      if (own.empty() || !(keys.Has(call.key()) || (keys.empty() && call.op().writes_arg(i))))
        continue;
      OwnedValue moved = there.Of(call.args()[i]);
      if (!call.op().writes_arg(i)) {
        call.SetArg(i, std::move(moved));
        continue;
      }
      // A result that is the copy stands for the caller's own tensor.
      const std::vector<const Tensor*> copies = internal::TensorsIn<Tensor>(moved);
      for (std::size_t k = 0; k < own.size(); ++k) {
        if (!internal::KeysOf(*own[k]).empty()) back.Add(*copies[k], *own[k]);
      }
      call.SetWrittenArg(i, std::move(moved));
    }
    call.Redispatch({target});
    call.WriteBack<Tensor>([&](Tensor& original, const Tensor& written) {
      if (internal::KeysOf(written).empty()) return;
      if (!internal::KeysOf(original).empty()) return transfers.copy_into(original, written);
      original = back.Add(written, transfers.copy_to(written, call.key()));
    });
    bool is_new = false;
    call.result().ForEach<Tensor>([&](const Tensor& each) { is_new |= callers.count(&each) == 0; });
    if (is_new) call.SetResult(back.Of(call.result()));
  };
}

// A fallback for the lowest layer. Each call to a native kernel first runs on `reference`, on
// copies of its tensors. If the results or the arguments differ afterwards, the call throws an
// Error that says where. `difference` gets two tensors on `reference`, and returns "" if they are
// close enough. Other floats may differ by one part in 10,000, and other classes are compared only
// by what their ArgTraits Describe.
//
// It skips a call that takes a device, or that writes through a pointer, to a class other than
// Tensor or to one of two views of a storage. Give a Fallthrough to any operator whose result is
// not determined, such as a random one.
template <class Tensor>
auto CompareWith(
    Key reference, Transfers<Tensor> transfers,
    std::function<std::string(const Tensor& actual, const Tensor& expected)> difference) {
  return [reference, transfers = std::move(transfers),
          difference = std::move(difference)](BoxedCall& call) {
    const Operator op = call.op();
    const Key backend = (call.keys() & KeySet::Backends()).Highest();
    if (backend == reference || CoverageOf(op, backend) != Coverage::kNative ||
        CoverageOf(op, reference) == Coverage::kMissing ||
        !internal::CanRunOnCopies(call, transfers))
      return call.Redispatch();

    const KeySet layers = KeySet::All() - KeySet::Backends();
    const std::size_t count = call.args().size();
    std::vector<OwnedValue> copies(count);
    std::vector<OwnedValue> handles(count);  // The call may consume its arguments.
    std::vector<ValueView> arguments;
    std::string inputs;
    OwnedValue expected;
    {
      const ExcludeKeys unseen(layers);
      internal::Copies<Tensor> there(transfers, reference);
      for (std::size_t i = 0; i < count; ++i) {
        const ValueView own = call.args()[i];
        inputs += (i == 0 ? "" : ", ") + own.ToString();
        if (op.writes_arg(i) || !internal::TensorsIn<Tensor>(own).empty()) {
          copies[i] = there.Of(own);
          handles[i] = own.Replace<Tensor>([](const Tensor& tensor) { return tensor; });
        }
        arguments.push_back(copies[i].has_value() ? ValueView(copies[i]) : own);
      }
      expected = op.RedispatchBoxed({reference}, arguments);
    }
    call.Redispatch();

    const ExcludeKeys unseen(layers);
    const auto compare = [&](std::size_t index, ValueView own, ValueView wanted) {
      std::string found = internal::DifferenceOfPlainParts(own, wanted);
      const std::vector<const Tensor*> ours = internal::TensorsIn<Tensor>(own);
      const std::vector<const Tensor*> theirs = internal::TensorsIn<Tensor>(wanted);
      for (std::size_t k = 0; found.empty() && k < ours.size(); ++k) {
        const bool is_defined = !internal::KeysOf(*ours[k]).empty();
        if (is_defined == internal::KeysOf(*theirs[k]).empty())
          found = "only one tensor is defined";
        if (is_defined && found.empty())
          found = difference(transfers.copy_to(*ours[k], reference), *theirs[k]);
      }
      if (!found.empty()) internal::FailComparison(op, backend, reference, inputs, index, found);
    };
    for (std::size_t i = 0; i < count; ++i) {
      if (copies[i].has_value())
        compare(i, internal::IsAssignable(op, i) ? call.args()[i] : ValueView(handles[i]),
                copies[i]);
    }
    compare(count, call.result(), expected);
  };
}

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_BRING_UP_H_
