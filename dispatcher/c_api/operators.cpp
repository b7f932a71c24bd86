// The C API's functions that find, define and call operators.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/c_api/values.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/core/type_check.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"

namespace keyway::internal {
namespace {

std::vector<OwnedValue> ArgumentsFor(Operator op, const keyway_value* args, std::size_t count) {
  std::vector<LooseValue> positional;
  std::vector<TypeMap::Keyword> keywords;
  // By name, an argument may be left out, or be one that only a keyword can give.
  const bool has_names = count <= op.schema().arguments.size();
  for (std::size_t i = 0; i < count; ++i) {
    const keyway_value& value = Given(args, "args")[i];
    if (!has_names) {
      positional.push_back(Loosen(value));
    } else if (value.kind != KEYWAY_DEFAULT) {
      keywords.emplace_back(op.arg_name(i), Loosen(value));
    }
  }
  return ExposedTypes().Complete(op, positional, keywords);
}

void CollectObjects(const LooseValue& value, std::vector<Box>& objects) {
  if (value.kind == LooseValue::Kind::kObject) objects.push_back(Access::BoxOf(value.object));
  for (const LooseValue& element : value.elements) CollectObjects(element, objects);
}

// A list or an optional is built for the call from copies of the caller's objects. A kernel that
// assigns to those must reach the originals.
class WrittenCopies {
 public:
  WrittenCopies(const Entry& entry, std::size_t index, const keyway_value& given, ValueView built)
      : entry_(entry), index_(index), built_(built) {
    CollectObjects(Loosen(given), originals_);
    for (const Box& original : originals_) {
      if (original.passing == Passing::kConstRef)
        FailCall(entry, ShowArgument(entry, index) + " is written to, but is not writable.");
    }
  }

  void WriteBack() const {
    std::vector<Box> copies;
    CollectObjects(TakeApart(built_), copies);
    const auto is_like = [](const Box& a, const Box& b) { return IsSameType(a.type, *b.type); };
    if (!std::equal(copies.begin(), copies.end(), originals_.begin(), originals_.end(), is_like))
      FailCall(entry_, "its kernel has added to " + ShowArgument(entry_, index_) +
                           ", or taken from it. That cannot reach a caller in C.");
    for (std::size_t i = 0; i < copies.size(); ++i) {
      if (copies[i].address == originals_[i].address) continue;
      // The result may refer to the copy, and copying may throw.
      copies[i].passing = Passing::kConstRef;
      OwnedValue spare = ShallowCopy(copies[i]);
      const Ownership& ownership = *ValueAccess::BoxOf(spare).ownership;
      ownership.destroy(originals_[i].address);
      ownership.move(originals_[i].address, ValueAccess::BoxOf(spare).address);
    }
  }

 private:
  const Entry& entry_;
  std::size_t index_;
  ValueView built_;
  std::vector<Box> originals_;
};

keyway_status CallFromC(const keyway_operator* handle, std::optional<KeySet> keys,
                        const keyway_value* args, std::size_t count, keyway_owned** result) {
  return Guarded([&] {
    const Operator op = OperatorOf(handle);
    std::vector<OwnedValue> arguments = ArgumentsFor(op, args, count);
    const Entry& entry = Entry::Of(op);
    std::vector<WrittenCopies> written;
    for (std::size_t i = 0; i < count; ++i) {
      const ValueView built = arguments[i];
      const bool is_built =
          args[i].kind == KEYWAY_LIST ||
          (args[i].kind == KEYWAY_OBJECT && args[i].as.object.address != built.address());
      if (is_built && entry.signature->parameters[i].is_written())
        written.emplace_back(entry, i, args[i], built);
    }
    OwnedValue value = keys ? op.RedispatchBoxed(*keys, arguments) : op.CallBoxed(arguments);
    for (const WrittenCopies& each : written) each.WriteBack();
    if (result != nullptr) *result = new keyway_owned(std::move(value), std::move(arguments));
  });
}

}  // namespace
}  // namespace keyway::internal

using keyway::internal::Given;
using keyway::internal::Guarded;
using keyway::internal::HandleOf;

keyway_status keyway_define(const char* schema, const keyway_operator** op) {
  return Guarded([&] {
    *Given(op, "op") = HandleOf(keyway::internal::ExposedTypes().Define(Given(schema, "schema")));
  });
}

keyway_status keyway_find_operator(const char* full_name, const keyway_operator** op) {
  bool is_missing = false;
  const keyway_status status = Guarded([&] {
    const std::optional<keyway::Operator> found =
        keyway::FindOperator(Given(full_name, "full_name"));
    is_missing = !found;
    // For a missing one, GetOperator throws the error that says why.
    *Given(op, "op") = HandleOf(found ? *found : keyway::GetOperator(full_name));
  });
  return status == KEYWAY_ERROR && is_missing ? KEYWAY_NOT_FOUND : status;
}

const char* keyway_operator_name(const keyway_operator* op) {
  return op != nullptr ? keyway::internal::OperatorOf(op).full_name().data() : "";
}

keyway_status keyway_call_operator(const keyway_operator* op, const keyway_value* args,
                                   std::size_t count, keyway_owned** result) {
  return keyway::internal::CallFromC(op, std::nullopt, args, count, result);
}

keyway_status keyway_redispatch_operator(const keyway_operator* op, keyway_keys keys,
                                         const keyway_value* args, std::size_t count,
                                         keyway_owned** result) {
  return keyway::internal::CallFromC(op, keyway::KeySet::FromBits(keys), args, count, result);
}
