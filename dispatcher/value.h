// Values whose type is known only at run time: what fallbacks, callbacks and boxed calls handle.

#ifndef KEYWAY_DISPATCHER_VALUE_H_
#define KEYWAY_DISPATCHER_VALUE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"

namespace keyway {

class OwnedValue;

// A borrowed value of any type that an operator can take. Like a reference it must not outlive the
// value, and it remembers whether that was const, mutable or an rvalue. Making one allocates
// nothing; testing its type is a pointer comparison, and a string comparison if that fails.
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

  // The same, to change it. Throws too if the value is const.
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

  // Writes the value to `out`. A list is cut after 1,024 elements, and then ends in Opaque("...").
  void Describe(ArgWriter& out) const {
    if (has_value() && box_.type->describe != nullptr) {
      return box_.type->describe(box_.address, out);
    }
    DescribeParts(box_.address, box_.type, out);
  }

  // One line for people, such as `float[2, 3]` or `[1, 2]`, cut short at 200 bytes.
  std::string ToString() const;

  // The same without allocating: writes at most `size` bytes to `buffer`, and returns those.
  std::string_view Print(char* buffer, std::size_t size) const;

 private:
  friend struct internal::Access;
  friend class OwnedValue;

  static void DescribeParts(const void* value, const internal::TypeInfo* type, ArgWriter& out);
  [[noreturn]] void FailWrongType(const internal::TypeInfo& wanted) const;
  [[noreturn]] void FailConst() const;
  void Search(const internal::TypeInfo& wanted, internal::ElementVisitor visit,
              void* context) const;

  internal::Box box_;
};

// A value of any type on the heap: the result of a boxed call, or an interpreter's variable. If an
// operator returned a reference, it holds that reference and owns nothing. It is move-only, as
// thread-safe as the value, and must be destroyed before the code that made the value is unloaded.
class OwnedValue {
 public:
  OwnedValue() = default;

  // Moves from an rvalue and copies from anything else; throws if it cannot copy.
  explicit OwnedValue(ValueView value);

  OwnedValue(OwnedValue&& other) noexcept : view_(std::exchange(other.view_, {})) {}
  OwnedValue& operator=(OwnedValue other) noexcept {
    // `x = add_.CallBoxed({x, y})` gives back a reference to what x owns, and x must keep that.
    if (other.is_owner() || other.view_.address() != view_.address()) std::swap(view_, other.view_);
    return *this;
  }
  ~OwnedValue();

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
  friend struct internal::Access;

  bool is_owner() const { return view_.box_.ownership != nullptr; }
  ValueView With(internal::Passing passing) const {
    ValueView view = view_;
    view.box_.passing = passing;
    return view;
  }

  ValueView view_;
};

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_VALUE_H_
