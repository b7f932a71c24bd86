#include "keyway/dispatcher/c_api/values.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/c_api.h"
#include "keyway/dispatcher/c_api/boundary.h"
#include "keyway/dispatcher/c_host.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/loose_value.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/scalar_reader.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/value.h"
#include "keyway/dispatcher/values/ownership.h"

namespace keyway::internal {
namespace {

struct Exposed {
  TypeMap types;
  Dlpack dlpack;
  const Exposed* older = nullptr;  // Another thread may still be using it.
};
std::atomic<const Exposed*> latest_exposed{nullptr};

const Exposed& WhatIsExposed() {
  if (const Exposed* const exposed = latest_exposed) return *exposed;
  static const auto* const kNothing = new Exposed;
  return *kNothing;
}

const Dlpack& ExposedDlpack() {
  const Dlpack& dlpack = WhatIsExposed().dlpack;
  if (!dlpack.to || !dlpack.from)
    throw Error("keyway: the host has no DLPack. It must give that to keyway::ExposeToC.");
  return dlpack;
}

// What a value describes itself as. Returns false if that does not fit any kind.
bool ReadScalar(const void* address, const TypeInfo& type, keyway_value& out) {
  ScalarReader reader;
  type.describe(address, reader);
  out = {};
  const auto write = [&out](auto scalar) {
    using Scalar = decltype(scalar);
    if constexpr (std::is_same_v<Scalar, std::string_view>) {
      out.kind = KEYWAY_STRING;
      out.as.string = {scalar.data(), scalar.size()};
    } else if constexpr (std::is_same_v<Scalar, double>) {
      out.kind = KEYWAY_FLOAT;
      out.as.real = scalar;
    } else if constexpr (std::is_integral_v<Scalar>) {
      out.kind = std::is_same_v<Scalar, bool> ? KEYWAY_BOOL : KEYWAY_INT;
      out.as.integer = static_cast<std::int64_t>(scalar);
      return std::is_signed_v<Scalar> || out.as.integer >= 0;
    }
    return true;
  };
  return std::visit(write, reader.scalar);
}

LooseValue LoosenAt(int depth, const keyway_value& value) {
  constexpr int kMaxDepth = 32;
  switch (value.kind) {
    case KEYWAY_NONE:
      return {};
    case KEYWAY_BOOL:
      return value.as.integer != 0;
    case KEYWAY_INT:
      return value.as.integer;
    case KEYWAY_FLOAT:
      return value.as.real;
    case KEYWAY_STRING:
      return std::string_view(value.as.string.data, value.as.string.size);
    case KEYWAY_OBJECT:
      return ViewOfObject(value);
    case KEYWAY_LIST: {
      if (depth == kMaxDepth)
        throw Error("keyway: a list is nested more than 32 deep, or holds itself.");
      LooseValue list = LooseValue::List({});
      for (std::size_t i = 0; i < value.as.list.size; ++i)
        list.elements.push_back(LoosenAt(depth + 1, Given(value.as.list.items, "items")[i]));
      return list;
    }
    default:
      throw Error(absl::StrCat("keyway: a value cannot have the kind ", value.kind, " here."));
  }
}

}  // namespace

void CValues::Make(const Box& box, keyway_value& out) {
  if (TryMakeObject(box, out)) return;
  const void* const address = box.address;
  const TypeInfo& type = *box.type;
  if (type.walk == nullptr) {
    const bool is_plain = type.kind == TypeKind::kString ||
                          (type.kind == TypeKind::kScalar && type.number != NumberKind::kNone);
    if (!is_plain || !ReadScalar(address, type, out)) MakeObject(box, out);
    if (std::string_view(type.name) == "std::monostate") out = {};
    return;
  }
  // The parts of a view are the caller's own, whatever the view itself is passed as.
  const Passing of_parts = !type.is_view     ? box.passing
                           : type.lets_write ? Passing::kMutableRef
                                             : Passing::kConstRef;
  const bool is_list = type.kind == TypeKind::kRange || type.kind == TypeKind::kTuple;
  std::vector<keyway_value> items;
  out = {};
  Walk(address, type, [&](const void* part, const TypeInfo& part_type) {
    Make({const_cast<void*>(part), &part_type, nullptr, of_parts},
         is_list ? items.emplace_back() : out);
    return true;
  });
  if (!is_list) return;
  const std::vector<keyway_value>& kept = lists_.emplace_front(std::move(items));
  out.kind = KEYWAY_LIST;
  out.as.list = {kept.data(), kept.size()};
}

ValueView ViewOfObject(const keyway_value& value) {
  ValueView view;
  Access::BoxOf(view) = {value.as.object.address,
                         static_cast<const TypeInfo*>(Given(value.as.object.type, "type")), nullptr,
                         value.is_writable != 0 ? Passing::kMutableRef : Passing::kConstRef};
  return view;
}

LooseValue Loosen(const keyway_value& value) { return LoosenAt(0, value); }

const TypeMap& ExposedTypes() { return WhatIsExposed().types; }

}  // namespace keyway::internal

void keyway::ExposeToC(TypeMap types, Dlpack dlpack) {
  auto* const exposed = new internal::Exposed{std::move(types), std::move(dlpack)};
  exposed->older = internal::latest_exposed.exchange(exposed);
}

keyway_owned::keyway_owned(keyway::OwnedValue owned, std::vector<keyway::OwnedValue> used)
    : arguments(std::move(used)), held(std::move(owned)) {
  if (held.has_value()) parts.Make(keyway::internal::ValueAccess::BoxOf(held), value);
}

const keyway_value* keyway_owned_value(const keyway_owned* owned) { return &owned->value; }

void keyway_owned_free(keyway_owned* owned) { delete owned; }

keyway_status keyway_to_number(const keyway_value* value, keyway_value* number) {
  using keyway::internal::Given;
  return keyway::internal::Guarded([&] {
    keyway_value read = *Given(value, "value");
    if (read.kind == KEYWAY_OBJECT) {
      const auto& type = *static_cast<const keyway::internal::TypeInfo*>(read.as.object.type);
      if (type.describe == nullptr ||
          !keyway::internal::ReadScalar(value->as.object.address, type, read))
        read = {};
    }
    if (read.kind < KEYWAY_BOOL || read.kind > KEYWAY_FLOAT)
      throw keyway::Error("keyway: the value is no number.");
    *Given(number, "number") = read;
  });
}

keyway_status keyway_to_dlpack(const keyway_value* value, DLManagedTensorVersioned** tensor) {
  using keyway::internal::Given;
  return keyway::internal::Guarded([&] {
    DLManagedTensorVersioned*& out = *Given(tensor, "tensor");
    if (Given(value, "value")->kind != KEYWAY_OBJECT)
      throw keyway::Error("keyway: the value is no tensor.");
    out = keyway::internal::ExposedDlpack().to(keyway::internal::ViewOfObject(*value));
  });
}

keyway_status keyway_from_dlpack(DLManagedTensorVersioned* tensor, keyway_owned** owned) {
  using keyway::internal::Given;
  return keyway::internal::Guarded([&] {
    keyway_owned*& out = *Given(owned, "owned");
    out = new keyway_owned(keyway::internal::ExposedDlpack().from(Given(tensor, "tensor")));
  });
}
