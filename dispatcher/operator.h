// Operators without their C++ types, for interpreters, language bindings and tools.
//
//   keyway::Operator add = keyway::GetOperator("nn::add");
//   Tensor c = add.CallBoxed({a, b}).As<Tensor>();
//   Tensor d = add.Typed<Tensor(const Tensor&, const Tensor&)>()(a, b);
//
// Everything here is safe on any thread. Looking operators up takes the registry's lock.

#ifndef KEYWAY_DISPATCHER_OPERATOR_H_
#define KEYWAY_DISPATCHER_OPERATOR_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/kernel_place.h"
#include "keyway/dispatcher/op.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

// A pointer-sized handle that stays valid for ever, as does all the text that it returns. That text
// is NUL-terminated. No accessor takes a lock.
class Operator {
 public:
  // Defines the operator if nothing has yet, and throws as the handle's first call would.
  template <class Signature>
  Operator(const Op<Signature>& op)  // NOLINT(google-explicit-constructor)
      : head_(op.handle_.Table()) {
    if (head_ == &internal::kUnboundTable) head_ = &internal::Bind(op.handle_, op.signature());
  }

  // For "nn::add.out" these are "nn::add", "out" and "nn::add.out".
  std::string_view name() const;
  std::string_view overload() const;
  std::string_view full_name() const;

  // Parsed the first time, and never freed. It is a bare name until some handle brings the rest.
  const Schema& schema() const;

  // A process can hold this many operators.
  static constexpr std::uint32_t kMaxCount = std::uint32_t{1} << 20;

  // A number below kMaxCount, unique in this process, to record or to index by.
  std::uint32_t id() const { return head_->id; }

  // Whether it came from DeclareOperator, and so is run by another runtime and cannot be called.
  bool is_external() const { return head_->is_external; }

  std::size_t arg_count() const { return head_->arity; }
  // For each argument, its name in the schema or "", and the name of its C++ type. Both throw if
  // `index` is out of range.
  std::string_view arg_name(std::size_t index) const;
  std::string_view arg_type(std::size_t index) const;
  // Whether kernels may write to it: it is a non-const reference, is or holds a non-const pointer
  // or span, or has a write mark in the schema.
  bool writes_arg(std::size_t index) const;
  // The name of the result's C++ type, or "void".
  std::string_view result_type() const;

  // Whether it has a kernel of its own at just this place, or for Key(), a default kernel. A
  // fallthrough, a fallback or a composite is none. Takes the registry's lock.
  bool HasKernel(KernelPlace place) const;

  // A typed handle, as fast as any other. Throws if the signature is not the operator's.
  template <class Signature>
  Op<Signature> Typed() const {
    return Op<Signature>(
        internal::Handle{&TableFor(Op<Signature>::signature()), full_name().data()});
  }

  // Calls the operator as its typed handle would. Every argument must be given, with exactly its
  // parameter's type; otherwise the Error names the argument and both types. A parameter taken by
  // value moves from an rvalue, and copies the rest. The result is in `room`, or else on the heap.
  // With room, at most 16 arguments and none to copy, it allocates nothing.
  OwnedValue CallBoxed(const ValueView* args, std::size_t count, ResultRoom* room = nullptr) const;
  OwnedValue CallBoxed(std::initializer_list<ValueView> args, ResultRoom* room = nullptr) const {
    return CallBoxed(args.begin(), args.size(), room);
  }
  OwnedValue CallBoxed(const std::vector<ValueView>& args, ResultRoom* room = nullptr) const {
    return CallBoxed(args.data(), args.size(), room);
  }
  OwnedValue CallBoxed(std::vector<OwnedValue>& args, ResultRoom* room = nullptr) const;

  // The boxed form of Op::Redispatch. It dispatches on `keys` alone, and raises no event.
  OwnedValue RedispatchBoxed(KeySet keys, const ValueView* args, std::size_t count,
                             ResultRoom* room = nullptr) const;
  OwnedValue RedispatchBoxed(KeySet keys, std::initializer_list<ValueView> args,
                             ResultRoom* room = nullptr) const {
    return RedispatchBoxed(keys, args.begin(), args.size(), room);
  }
  OwnedValue RedispatchBoxed(KeySet keys, const std::vector<ValueView>& args,
                             ResultRoom* room = nullptr) const {
    return RedispatchBoxed(keys, args.data(), args.size(), room);
  }
  OwnedValue RedispatchBoxed(KeySet keys, std::vector<OwnedValue>& args,
                             ResultRoom* room = nullptr) const;

  // For people: what would run at each key and where it was registered. Takes the registry's lock.
  std::string DumpTable() const;

  friend bool operator==(Operator a, Operator b) { return a.head_ == b.head_; }
  friend bool operator!=(Operator a, Operator b) { return a.head_ != b.head_; }

 private:
  friend struct internal::Access;

  explicit Operator(const internal::OperatorHead* head) : head_(head) {}
  const internal::DispatchTable& TableFor(const internal::Signature& signature) const;

  const internal::OperatorHead* head_;
};

// The defined operators, by name. An operator is defined by the first Def, registration or call
// that is given its typed handle.
std::vector<Operator> ListOperators();

// The operator with this full name.
std::optional<Operator> FindOperator(std::string_view full_name);

// The operators with this name, whatever their overloads, in the order of their definition.
std::vector<Operator> FindOverloads(std::string_view name);

// The operator with this id. It takes no lock, and may be called from a signal handler.
std::optional<Operator> FindOperatorById(std::uint32_t id) noexcept;

// FindOperator that throws Error, with the nearest name, if there is none.
Operator GetOperator(std::string_view full_name);

// One line for each of these, sorted. Call it once loading is done.
// - An operator with no kernel, or with kernels that were registered by name but no definition.
// - A schema that contradicts its C++ signature.
// - A backend's kernel that a layer skips because of a default kernel and a fallthrough.
std::vector<std::string> ValidateOperators();

// The arguments of a call in progress: a view that is valid until the callback or fallback returns.
class Arguments {
 public:
  class Iterator;

  Arguments() = default;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // `index` must be less than size(). The view is const unless the parameter is a non-const
  // reference or is taken by value.
  ValueView operator[](std::size_t index) const {
    const internal::Parameter& parameter = frame_->signature->parameters[index];
    ValueView view;
    internal::Access::BoxOf(view) = {frame_->arguments[index], parameter.type, parameter.ownership,
                                     parameter.passing == internal::Passing::kConstRef
                                         ? internal::Passing::kConstRef
                                         : internal::Passing::kMutableRef};
    return view;
  }

  // The keys that they carry.
  KeySet keys() const {
    KeySet all;
    for (std::size_t i = 0; i < size_; ++i) all |= (*this)[i].keys();
    return all;
  }

  // The size() addresses of the arguments, as one array.
  const void* const* addresses() const { return empty() ? nullptr : frame_->arguments; }

  Iterator begin() const;
  Iterator end() const;

 private:
  friend struct internal::Access;
  explicit Arguments(const internal::Frame* frame) : frame_(frame), size_(frame->op->arity) {}

  const internal::Frame* frame_ = nullptr;
  std::size_t size_ = 0;
};

// Enough of an iterator for a range-based for loop.
class Arguments::Iterator {
 public:
  ValueView operator*() const { return arguments_[index_]; }
  Iterator& operator++() {
    ++index_;
    return *this;
  }
  friend bool operator==(const Iterator& a, const Iterator& b) { return a.index_ == b.index_; }
  friend bool operator!=(const Iterator& a, const Iterator& b) { return a.index_ != b.index_; }

 private:
  friend class Arguments;
  Iterator(Arguments arguments, std::size_t index) : arguments_(arguments), index_(index) {}

  Arguments arguments_;
  std::size_t index_;
};

inline Arguments::Iterator Arguments::begin() const { return {*this, 0}; }
inline Arguments::Iterator Arguments::end() const { return {*this, size_}; }

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_OPERATOR_H_
