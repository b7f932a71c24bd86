#include "keyway/dispatcher/boxed_call.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/dispatch.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/trace_hook.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"
#include "keyway/support/concat.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway {

using internal::Access;
using internal::Entry;
using internal::Passing;
using internal::TypeInfo;
using internal::ValueAccess;

namespace {

// Collects the addresses of the objects of type `wanted` in a value, which may be one itself. If
// `wanted` is null, it collects the objects of every class that has ArgTraits.
void CollectParts(const void* value, const TypeInfo& type, const TypeInfo* wanted,
                  std::vector<void*>& parts) {
  const auto is_wanted = [wanted](const TypeInfo& t) {
    return wanted != nullptr ? IsSameType(wanted, t) : t.kind == internal::TypeKind::kDeclared;
  };
  if (is_wanted(type)) return parts.push_back(const_cast<void*>(value));
  if (!AnyPart(type, is_wanted)) return;
  Walk(value, type, [&](const void* element, const TypeInfo& element_type) {
    CollectParts(element, element_type, wanted, parts);
    return true;
  });
}

std::vector<void*> PartsOf(const void* value, const TypeInfo& type, const TypeInfo* wanted) {
  std::vector<void*> parts;
  CollectParts(value, type, wanted, parts);
  return parts;
}

// Whether `result` is, or refers to, an object that is destroyed along with `value`.
bool RefersInto(ValueView result, const OwnedValue& value) {
  const internal::Box& box = ValueAccess::BoxOf(value);
  if (result.address() == box.address) return true;
  if (LeadsInto(result.address(), *Access::BoxOf(result).type, ValueAccess::BlocksOf(value)))
    return true;
  // A shallow copy does not own the objects that its views refer to, so those outlive it.
  if (ValueAccess::HoldingOf(value) == ValueAccess::Holding::kValue && HasViews(*box.type))
    return false;
  const std::vector<void*> own = PartsOf(box.address, *box.type, nullptr);
  const std::vector<void*> reached =
      PartsOf(result.address(), *Access::BoxOf(result).type, nullptr);
  return std::find_first_of(reached.begin(), reached.end(), own.begin(), own.end()) !=
         reached.end();
}

void CheckReplaceable(const Entry& entry, std::size_t index, const internal::Box& value) {
  CheckArgumentIndex(entry, index);
  const internal::KeptParameter& parameter = entry.signature->parameters[index];
  if (parameter.is_written() && !parameter.is_address()) {
    FailCall(entry,
             support::Concat(ShowArgument(entry, index),
                             " is a mutable reference, pointer or span. Change it in place with "
                             "AsMutable<T>(), or use SetWrittenArg."));
  }
  CheckArgument(entry, index, value);
}

using Redirections = support::HashMap<const void*, void*>;

// Makes a result that is a reference, or a tuple of them, refer to other objects.
void Redirect(const Redirections& redirections, bool is_reference, internal::Frame& frame) {
  const auto redirected = [&](const void* address) {
    const auto found = redirections.find(address);
    return found != redirections.end() ? found->second : const_cast<void*>(address);
  };
  const TypeInfo& type = *frame.result_type;
  if (is_reference) {
    void*& target = *static_cast<void**>(frame.result);
    target = redirected(target);
  } else if (type.kind == internal::TypeKind::kTuple && type.is_view && type.assemble != nullptr) {
    std::vector<void*> parts;
    Walk(frame.result, type, [&](const void* element, const TypeInfo& /*type*/) {
      parts.push_back(redirected(element));
      return true;
    });
    const internal::Ownership& ownership = *frame.result_ownership;
    const internal::Blocks tuple = internal::NewBlock(ownership.size, ownership.alignment);
    type.assemble(tuple->values, parts.data(), parts.size());
    tuple->ownership = &ownership;
    tuple->count = 1;
    ownership.destroy(frame.result);
    ownership.move(frame.result, tuple->values);
  }
}

}  // namespace

// An argument that a fallback has replaced, and what to restore when the fallback returns.
struct BoxedCall::Replacement {
  std::size_t index;
  void* original;
  OwnedValue value;
  // The value of `attempts_` when the argument was replaced. A later redispatch may have moved from
  // the argument.
  std::uintptr_t attempts;
  bool awaits_write_back;
  Replacement* older;
};

void BoxedCall::SetArg(std::size_t index, ValueView value) {
  const Entry& entry = Entry::Of(frame_.op);
  CheckReplaceable(entry, index, Access::BoxOf(value));
  Push(index, ShallowCopy(Access::BoxOf(value)));
}

void BoxedCall::SetOwnedArg(std::size_t index, OwnedValue&& value) {
  if (ValueAccess::HoldingOf(value) == ValueAccess::Holding::kReference)
    return SetArg(index, ValueView(value));
  CheckReplaceable(Entry::Of(frame_.op), index, ValueAccess::BoxOf(value));
  Push(index, std::move(value));
}

void BoxedCall::SetWrittenArg(std::size_t index, OwnedValue value) {
  const Entry& entry = Entry::Of(frame_.op);
  if (!op().writes_arg(index)) {
    FailCall(entry, support::Concat(ShowArgument(entry, index), " is not written to. Use SetArg."));
  }
  CheckArgument(entry, index, ValueAccess::BoxOf(value));
  // A kernel that moves from its argument is given a copy, so that WriteBack can still read the
  // replacement.
  OwnedValue copy;
  if (entry.signature->parameters[index].is_consumed())
    copy = ShallowCopy(ValueAccess::BoxOf(value));
  Push(index, std::move(value));
  replacements_->awaits_write_back = !entry.signature->parameters[index].is_address();
  if (copy.has_value()) Push(index, std::move(copy));
}

void BoxedCall::Push(std::size_t index, OwnedValue value) {
  // A ResultRoom is on the fallback's stack, and is destroyed before the replacements are. So a
  // value that lives in one is first moved to the heap.
  if (ValueAccess::UsesRoom(value)) return Push(index, OwnedValue(ValueView(std::move(value))));
  replacements_ = new Replacement{
      index, frame_.arguments[index], std::move(value), attempts_, false, replacements_};
  frame_.arguments[index] = ValueAccess::BoxOf(replacements_->value).address;
}

void BoxedCall::WriteBackEach(const TypeInfo& type, internal::Replacer write, void* context) {
  const Entry& entry = Entry::Of(frame_.op);
  Redirections redirections;
  for (Replacement* r = replacements_; r != nullptr; r = r->older) {
    const internal::Box& box = ValueAccess::BoxOf(r->value);
    const auto is_wanted = [&type](const TypeInfo& part) { return IsSameType(&part, type); };
    if (!r->awaits_write_back || !AnyPart(*box.type, is_wanted)) continue;
    const std::vector<void*> originals = PartsOf(r->original, *box.type, &type);
    const std::vector<void*> written = PartsOf(box.address, *box.type, &type);
    if (originals.size() != written.size()) {
      FailCall(entry, support::Concat(ShowArgument(entry, r->index), " held ", originals.size(),
                                      " and now holds ", written.size(), " of ",
                                      support::Printable(type.name),
                                      ", so they cannot be written back in pairs."));
    }
    redirections[box.address] = r->original;
    for (std::size_t i = 0; i < written.size(); ++i) {
      write(context, written[i], originals[i]);
      redirections[written[i]] = originals[i];
    }
    r->awaits_write_back = false;
  }
  if (frame_.result_type != nullptr && !redirections.empty()) {
    Redirect(redirections, entry.signature->result.is_reference(), frame_);
  }
}

void BoxedCall::RedispatchBelow() {
  if (keys_.empty())
    FailCall(Entry::Of(frame_.op),
             "a call with no key has nothing below it. Call SetResult or Decline.");
  Redispatch(keys_.Below(key()));
}

void BoxedCall::Decline() {
  ClearEarlierAttempt();
  ++attempts_;
  RunHidden(kernel_, frame_, keys_);
}

void BoxedCall::Redispatch(KeySet keys) {
  if (attempts_ > 0 || frame_.result_type != nullptr) ClearEarlierAttempt();
#ifndef NDEBUG
  const internal::NestingCheck check({&frame_.table(), nullptr}, internal::Entrance::kRedispatch,
                                     keys);
#endif
  if ((keys & KeySet::Backends()) != (keys_ & KeySet::Backends())) LeaveBackend(keys);
  ++attempts_;
  Dispatch(frame_, nullptr, keys, internal::Entrance::kRedispatch);
}

// For a redispatch to other backends. If nothing can run there, the error names this kernel, which
// chose the keys. Otherwise the callbacks are told where the call goes.
void BoxedCall::LeaveBackend(KeySet keys) const {
  if (FindWithoutLock(Entry::Of(frame_.op), keys) == nullptr) {
    const internal::Decision decision(frame_, internal::Entrance::kRedispatch, keys);
    if (decision.kernel == nullptr) {
      if (internal::tracing) Trace(decision);
      FailNoKernelAfter(decision, static_cast<const internal::Kernel&>(kernel_), key());
    }
    keys = decision.keys;
  }
  NoteReroute(frame_, keys);
}

void BoxedCall::ClearEarlierAttempt() {
  const Entry& entry = Entry::Of(frame_.op);
  for (std::size_t i = 0; i < entry.arity && attempts_ > 0; ++i) {
    if (!entry.signature->parameters[i].is_consumed()) continue;
    const Replacement* newest = replacements_;
    while (newest != nullptr && newest->index != i) newest = newest->older;
    if (newest == nullptr || newest->attempts != attempts_) {
      FailCall(entry, support::Concat("an earlier redispatch consumed ", ShowArgument(entry, i),
                                      ". Set it again with SetArg first."));
    }
  }
  DropResult();
}

ValueView BoxedCall::result() const {
  ValueView view;
  if (frame_.result_type == nullptr) return view;
  const internal::KeptParameter& declared = Entry::Of(frame_.op).signature->result;
  Access::BoxOf(view) = {
      declared.is_reference() ? *static_cast<void**>(frame_.result) : frame_.result,
      frame_.result_type, frame_.result_ownership,
      declared.passing == Passing::kConstRef ? Passing::kConstRef : Passing::kMutableRef};
  return view;
}

void BoxedCall::SetResult(ValueView value) {
  const Entry& entry = Entry::Of(frame_.op);
  const internal::Box& box = Access::BoxOf(value);
  CheckResult(entry, box);
  if (entry.returns_void) return;
  if (entry.signature->result.is_reference()) {
    ::new (frame_.result) void*(box.address);
  } else if (frame_.result_type != nullptr) {
    // The new result may be part of the old one, so it is taken out before that is destroyed.
    OwnedValue taken = ShallowCopy(box);
    DropResult();
    return SetResult(std::move(taken));
  } else {
    frame_.result_ownership = &Transfer(frame_.result, box);
  }
  frame_.result_type = box.type;
}

void BoxedCall::SetOwnedResult(OwnedValue&& value) {
  if (ValueAccess::HoldingOf(value) == ValueAccess::Holding::kWhole &&
      ValueAccess::HasOtherBlocks(value)) {
    FailCall(Entry::Of(frame_.op),
             "its result would be a view of a temporary. Give it a view of something that outlives "
             "the call.");
  }
  SetResult(ValueView(std::move(value)));
}

void BoxedCall::CheckAndRestore() {
  const Entry& entry = Entry::Of(frame_.op);
  if (frame_.result_type == nullptr && !entry.returns_void) {
    FailCall(entry, support::Concat("the fallback at key ", internal::Show(key()),
                                    " gave no result. It must call Redispatch or SetResult."));
  }
  const bool may_refer = frame_.result_type != nullptr &&
                         (entry.signature->result.is_reference() || HasViews(*frame_.result_type));
  for (const Replacement* r = replacements_; r != nullptr; r = r->older) {
    if (r->awaits_write_back && r->attempts != attempts_) {
      FailCall(entry, support::Concat("the writes to ", ShowArgument(entry, r->index),
                                      " would be lost. Call WriteBack after the redispatch."));
    }
    if (may_refer && ValueAccess::HoldingOf(r->value) != ValueAccess::Holding::kReference &&
        RefersInto(result(), r->value)) {
      FailCall(entry, support::Concat("its result refers to the replacement of ",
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
