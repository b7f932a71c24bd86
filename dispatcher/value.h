// Values whose type is known only at run time: what fallbacks, callbacks and boxed calls handle.

#ifndef KEYWAY_DISPATCHER_VALUE_H_
#define KEYWAY_DISPATCHER_VALUE_H_

#include <cstddef>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway {

class OwnedValue;

// A borrowed value of any type that an operator can take. Like a reference it must not outlive the
// value, and it remembers whether that was const, mutable or an rvalue. Making one allocates
// nothing; testing its type compares three words.
class ValueView {
 public:
  // The view of nothing, such as a void result.
  ValueView() = default;

  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <class T, class = std::enable_if_t<!std::is_same_v<internal::Bare<T>, ValueView> &&
                                              !std::is_same_v<internal::Bare<T>, OwnedValue>>>
  ValueView(T&& value)
      : box_{internal::AddressOf(value), &internal::kTypeInfo<internal::Bare<T>>,
             internal::OwnershipOf<internal::Bare<T>>(), internal::PassingOf<T&&>()} {}
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  bool has_value() const { return box_.type != nullptr; }
  const void* address() const { return box_.address; }

  // Such as "Tensor", "int64_t" or "std::vector<Tensor>"; "void" if there is no value.
  std::string_view type_name() const { return has_value() ? box_.type->name : "void"; }

  // The keys that it carries, at any depth.
  KeySet keys() const {
    return has_value() && box_.type->keys != nullptr ? box_.type->keys(box_.address) : KeySet();
  }

  template <class T>
  bool Is() const {
    return internal::IsSameType(box_.type, internal::kTypeInfo<T>);
  }

  // The value. Throws Error, naming both types, if it is not a T.
  template <class T>
  const T& As() const {
    if (!Is<T>()) FailWrongType(internal::kTypeInfo<T>);
    return *static_cast<const T*>(box_.address);
  }

  // The value, to be changed. Throws Error if it is not a T, or is const.
  template <class T>
  T& AsMutable() const {
    if (box_.passing == internal::Passing::kConstRef) FailConst();
    return const_cast<T&>(As<T>());
  }

  // Calls `visit(const T&)` on each T in the value: itself, or those within its ranges, optionals,
  // pointers and tuples, at any depth.
  template <class T, class Visitor>
  void ForEach(Visitor visit) const {
    Search(
        internal::kTypeInfo<T>,
        [](void* context, const void* found, const internal::TypeInfo& /*type*/) {
          (*static_cast<Visitor*>(context))(*static_cast<const T*>(found));
          return true;
        },
        &visit);
  }

  // A copy in which each T that ForEach would visit is what `replace(const T&)` returns for it. The
  // copy has this value's type, and owns all that its spans and pointers to a T refer to. Throws if
  // another part cannot be copied, or a T is in a map or behind a smart pointer.
  //
  //   OwnedValue on_cpu = argument.Replace<Tensor>([](const Tensor& t) { return ToCpu(t); });
  template <class T, class Function>
  OwnedValue Replace(Function replace) const;

  // Writes the value to `out`. A list is cut after 1,024 elements, and then ends in Opaque("...").
  void Describe(ArgWriter& out) const {
    if (has_value() && box_.type->describe != nullptr) {
      return box_.type->describe(box_.address, out);
    }
    DescribeParts(box_.address, box_.type, out);
  }

  // One line for people, such as `float[2, 3]` or `[1, 2]`, cut short at 200 bytes.
  std::string ToString() const;

  // ToString without allocating: writes at most `size` bytes to `buffer`, and returns those.
  std::string_view Print(char* buffer, std::size_t size) const;

 private:
  friend struct internal::Access;
  friend class OwnedValue;

  static void DescribeParts(const void* value, const internal::TypeInfo* type, ArgWriter& out);
  [[noreturn]] void FailWrongType(const internal::TypeInfo& wanted) const;
  [[noreturn]] void FailConst() const;
  void Search(const internal::TypeInfo& wanted, internal::ElementVisitor visit,
              void* context) const;
  OwnedValue Rebuild(const internal::TypeInfo& wanted, const internal::Ownership& ownership,
                     internal::Replacer replace, void* context) const;

  internal::Box box_;
};

// Room for the result of a boxed call, so that the call allocates nothing. It must outlive the
// OwnedValue that it is given to. A result goes on the heap instead if it is larger than kSize, or
// if an earlier one is still here. It is for one thread at a time.
class ResultRoom {
 public:
  static constexpr std::size_t kSize = 128;

  ResultRoom() {}  // NOLINT(modernize-use-equals-default): that could fill the bytes with zeros.
  ResultRoom(const ResultRoom&) = delete;
  ResultRoom& operator=(const ResultRoom&) = delete;

 private:
  friend struct internal::ValueAccess;

  internal::Block block_;
  alignas(std::max_align_t) unsigned char bytes_[kSize];
};

// A value of any type at a fixed address: the result of a boxed call, or an interpreter's variable.
// If an operator returned a reference or a view, it holds just that. It is move-only, as
// thread-safe as the value, and must be destroyed before the code that made the value is unloaded.
class OwnedValue {
 public:
  OwnedValue() = default;

  // Moves from an rvalue and copies from anything else; throws if it cannot copy. What the value's
  // spans and string views refer to is copied too. Its pointers and references stay as they are.
  explicit OwnedValue(ValueView value);

  OwnedValue(OwnedValue&& other) noexcept { Swap(other); }
  // The new value may be a reference or a view into the old one, as in `x = first.CallBoxed({x})`.
  // In that case the old value is kept alive, until a value that refers to nothing else is
  // assigned.
  OwnedValue& operator=(OwnedValue other) noexcept;
  ~OwnedValue() {
    if (blocks_ != nullptr) internal::Release(blocks_);
  }

  // As an argument it is mutable, const or consumed, as a variable of the held type would be.
  // NOLINTBEGIN(google-explicit-constructor)
  operator ValueView() & { return view_; }
  operator ValueView() const& { return With(internal::Passing::kConstRef); }
  operator ValueView() && { return is_owner() ? With(internal::Passing::kRvalueRef) : view_; }
  // NOLINTEND(google-explicit-constructor)

  // As on ValueView.
  bool has_value() const { return view_.has_value(); }
  std::string_view type_name() const { return view_.type_name(); }
  template <class T>
  bool Is() const {
    return view_.Is<T>();
  }
  template <class T>
  const T& As() const {
    return view_.As<T>();
  }
  template <class T>
  T& AsMutable() {
    return view_.AsMutable<T>();
  }

 private:
  friend struct internal::ValueAccess;

  enum class Holding : unsigned char {
    kReference,  // The value is someone else's, or there is none.
    kValue,      // The value is in the first block. Its views may point anywhere.
    kWhole,      // Like kValue, but its views point only into the other blocks.
  };

  bool is_owner() const { return holding_ != Holding::kReference; }
  void Swap(OwnedValue& other) noexcept {
    std::swap(view_, other.view_);
    std::swap(blocks_, other.blocks_);
    std::swap(holding_, other.holding_);
  }
  ValueView With(internal::Passing passing) const {
    ValueView view = view_;
    view.box_.passing = passing;
    return view;
  }

  ValueView view_;
  internal::Block* blocks_ = nullptr;
  Holding holding_ = Holding::kReference;
};

template <class T, class Function>
OwnedValue ValueView::Replace(Function replace) const {
  return Rebuild(
      internal::kTypeInfo<T>, *internal::OwnershipOf<T>(),
      [](void* context, const void* from, void* to) {
        ::new (to) T((*static_cast<Function*>(context))(*static_cast<const T*>(from)));
      },
      &replace);
}

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_VALUE_H_
