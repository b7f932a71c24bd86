#include "keyway/dispatcher/runtime/external_signature.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/internal/type_info.h"
#include "keyway/dispatcher/internal/type_kind.h"
#include "keyway/dispatcher/internal/type_name.h"
#include "keyway/dispatcher/runtime/strings.h"
#include "keyway/support/hash_map.h"

namespace keyway::internal {
namespace {

using Describe = decltype(TypeInfo::describe);

constexpr TypeInfo ExternalType(const char* name, Describe describe) {
  // With the prefix, another runtime's "Tensor" never passes for the program's own class of that
  // name in ValueView::As.
  NameWriter identity;
  identity.Put("external ");
  identity.Put(name);
  TypeInfo type{};
  type.id.portable_name = identity.hash;
  type.name = name;
  type.kind = TypeKind::kDeclared;
  type.describe = describe;
  type.elements = InfosOf(TypeList<>());
  return type;
}

constexpr TypeInfo kNoneType =
    ExternalType("None", [](const void* /*address*/, ArgWriter& out) { out.None(); });

// The address given for an absent input. A USDT tracer may read it as the type that the operator
// declares, so it must point at readable memory.
constexpr char kZeros[64] = {};

constexpr AbsentInputs MakeAbsentInputs(const Parameter* own_parameters) {
  AbsentInputs inputs{{}, {}, {own_parameters, kMaxExternalParameters, {}, nullptr}};
  for (std::size_t i = 0; i < kMaxExternalParameters; ++i) {
    inputs.addresses[i] = &kZeros[0];
    inputs.parameters[i] = {&kNoneType, Passing::kConstRef, nullptr};
  }
  return inputs;
}

struct KeptTypes {
  std::vector<TypeInfo> types;
  std::vector<Parameter> parameters;
  Signature signature;
};

}  // namespace

const AbsentInputs kAbsentInputs = MakeAbsentInputs(&kAbsentInputs.parameters[0]);

const Signature& ExternalSignature(const std::vector<ExternalParameter>& parameters) {
  using Key = std::vector<std::pair<const void*, Describe>>;
  static absl::NoDestructor<support::HashMap<Key, KeptTypes>> known;
  Key key;
  KeptTypes kept{};
  for (const ExternalParameter& parameter : parameters) {
    kept.types.push_back(ExternalType(Intern(parameter.type_name), parameter.describe));
    key.emplace_back(kept.types.back().name, parameter.describe);
  }
  for (const TypeInfo& type : kept.types) {
    kept.parameters.push_back({&type, Passing::kConstRef, nullptr});
  }
  kept.signature = {kept.parameters.data(), parameters.size(), {}, nullptr};
  // Moving the vectors leaves their elements where the pointers expect them.
  return known->try_emplace(std::move(key), std::move(kept)).first->second.signature;
}

}  // namespace keyway::internal
