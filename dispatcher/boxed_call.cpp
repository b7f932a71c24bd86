#include "keyway/dispatcher/boxed_call.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/internal/boxing.h"
#include "keyway/dispatcher/internal/call.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/runtime/diagnosis.h"
#include "keyway/dispatcher/runtime/entry.h"
#include "keyway/dispatcher/runtime/ownership.h"
#include "keyway/dispatcher/runtime/signature.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/dispatcher/runtime/type_check.h"
#include "keyway/dispatcher/value.h"

namespace keyway {

using internal::Access;
using internal::Entry;
using internal::Passing;

struct BoxedCall::Replacement {
  std::size_t index;
  void* original;
  OwnedValue value;
  // The call's, when this was set. If it has more now, this may be consumed.
  std::uintptr_t attempts;
  Replacement* older;
};

void BoxedCall::SetArg(std::size_t index, ValueView value) {
  const Entry& entry = Entry::Of(frame_.table);
  CheckArgumentIndex(entry, index);
  if (entry.signature->parameters[index].passing == Passing::kMutableRef) {
    FailCall(entry, absl::StrCat(ShowArgument(entry, index), " is a mutable reference, and cannot ",
                                 "be replaced. Change it in place with AsMutable<T>()."));
  }
  CheckArgument(entry, index, Access::BoxOf(value));
  replacements_ =
      new Replacement{index, frame_.arguments[index], OwnedValue(value), attempts_, replacements_};
  frame_.arguments[index] = Access::BoxOf(Access::ViewOf(replacements_->value)).address;
}

void BoxedCall::RedispatchBelow() { Redispatch(keys_.Below(key())); }

void BoxedCall::Redispatch(KeySet keys) {
  if (attempts_ > 0 || frame_.result_type != nullptr) ClearEarlierAttempt();
#ifndef NDEBUG
  const internal::NestingCheck check({frame_.table, nullptr}, internal::Entrance::kRedispatch,
                                     keys);
#endif
  ++attempts_;
  Dispatch(frame_, nullptr, keys, internal::Entrance::kRedispatch);
}

void BoxedCall::ClearEarlierAttempt() {
  const Entry& entry = Entry::Of(frame_.table);
  for (std::size_t i = 0; i < entry.arity && attempts_ > 0; ++i) {
    const Passing passing = entry.signature->parameters[i].passing;
    if (passing != Passing::kValue && passing != Passing::kRvalueRef) continue;
    const Replacement* newest = replacements_;
    while (newest != nullptr && newest->index != i) newest = newest->older;
    if (newest == nullptr || newest->attempts != attempts_) {
      FailCall(entry, absl::StrCat("an earlier redispatch consumed ", ShowArgument(entry, i),
                                   ". Set it again with SetArg first."));
    }
  }
  DropResult();
}

ValueView BoxedCall::result() const {
  ValueView view;
  if (frame_.result_type == nullptr) return view;
  const internal::KeptParameter& declared = Entry::Of(frame_.table).signature->result;
  Access::BoxOf(view) = {
      declared.is_reference() ? *static_cast<void**>(frame_.result) : frame_.result,
      frame_.result_type, frame_.result_ownership,
      declared.passing == Passing::kConstRef ? Passing::kConstRef : Passing::kMutableRef};
  return view;
}

void BoxedCall::SetResult(ValueView value) {
  const Entry& entry = Entry::Of(frame_.table);
  const internal::Box& box = Access::BoxOf(value);
  CheckResult(entry, box);
  if (entry.returns_void) return;
  if (entry.signature->result.is_reference()) {
    ::new (frame_.result) void*(box.address);
  } else if (frame_.result_type != nullptr) {
    // The new result may be part of the old one, so it is taken out before that is destroyed.
    OwnedValue taken(value);
    DropResult();
    return SetResult(std::move(taken));
  } else {
    CheckTransfer(box);
    Transfer(frame_.result, box);
    frame_.result_ownership = box.ownership;
  }
  frame_.result_type = box.type;
}

void BoxedCall::CheckAndRestore() {
  const Entry& entry = Entry::Of(frame_.table);
  if (frame_.result_type == nullptr && !entry.returns_void) {
    FailCall(entry, absl::StrCat("the fallback at key ", internal::Show(key()),
                                 " gave no result. It must call Redispatch or SetResult."));
  }
  for (const Replacement* r = replacements_; r != nullptr; r = r->older) {
    if (entry.signature->result.is_reference() &&
        result().address() == ValueView(r->value).address()) {
      FailCall(entry, absl::StrCat("its result refers to the replacement of ",
                                   ShowArgument(entry, r->index),
                                   ", which ends with the fallback. Call SetResult."));
    }
  }
  RestoreArguments();
}

void BoxedCall::Abandon() noexcept {
  DropResult();
  RestoreArguments();
}

void BoxedCall::DropResult() noexcept {
  if (frame_.result_ownership != nullptr) frame_.result_ownership->destroy(frame_.result);
  frame_.result_type = nullptr;
  frame_.result_ownership = nullptr;
}

void BoxedCall::RestoreArguments() noexcept {
  while (replacements_ != nullptr) {
    const std::unique_ptr<Replacement> done(std::exchange(replacements_, replacements_->older));
    frame_.arguments[done->index] = done->original;
  }
}

}  // namespace keyway
