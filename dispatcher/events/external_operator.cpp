#include "keyway/dispatcher/events/external_operator.h"

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "keyway/dispatcher/arg_traits.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/dispatcher/types/type_info.h"
#include "keyway/dispatcher/types/type_kind.h"
#include "keyway/dispatcher/types/type_name.h"
#include "keyway/support/concat.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/mutex.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

constexpr std::size_t kMaxExternalParameters = 255;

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

// As many Nones as any operator has parameters.
struct AbsentInputs {
  const void* addresses[kMaxExternalParameters];
  Parameter parameters[kMaxExternalParameters];
  Signature signature;
};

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

const AbsentInputs kAbsentInputs = MakeAbsentInputs(&kAbsentInputs.parameters[0]);

// Never freed. Equal types give equal addresses.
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

const ExternalOperator& Declare(std::string_view name, std::string_view overload,
                                const std::vector<ExternalParameter>& parameters, bool nests) {
  // The key is the parameters' types, `nests`, and a list of the name, the overload and their
  // names.
  using Identity = std::tuple<const Signature*, bool, std::vector<std::string>>;
  static absl::NoDestructor<support::HashMap<Identity, std::unique_ptr<ExternalOperator>>> declared;
  const support::MutexLock lock(RegistryMutex());
  const Signature& signature = ExternalSignature(parameters);
  std::vector<std::string> names = {std::string(name), std::string(overload)};
  for (const ExternalParameter& parameter : parameters) names.emplace_back(parameter.name);
  std::unique_ptr<ExternalOperator>& known = (*declared)[{&signature, nests, names}];
  if (known != nullptr) return *known;

  auto op = std::make_unique<ExternalOperator>();
  op->is_external = true;
  op->nests = nests;
  op->Begin(*op, name, overload);
  op->SetSignature(*op, Keep(signature));
  op->input_types = &signature;
  op->without_inputs = {const_cast<void**>(&kAbsentInputs.addresses[0]),
                        op.get(),
                        &kAbsentInputs.signature,
                        {},
                        {},
                        {}};
  Schema bare;
  bare.name = name;
  bare.overload = overload;
  op->schema.SetArgumentNames(std::vector<std::string_view>(names.begin() + 2, names.end()),
                              std::move(bare));
  PublishById(*op);
  return *(known = std::move(op));
}

}  // namespace
}  // namespace internal

Operator DeclareOperator(std::string_view name, std::string_view overload,
                         const std::vector<ExternalParameter>& parameters, bool nests) {
  if (parameters.size() > internal::kMaxExternalParameters) {
    throw Error(support::Concat("keyway: ", support::Printable(name), " has ", parameters.size(),
                                " parameters, and the limit is ", internal::kMaxExternalParameters,
                                ". Pass some of them as one list."));
  }
  return internal::Access::Make<Operator>(&internal::Declare(name, overload, parameters, nests));
}

bool AlwaysNests(Operator op) {
  return !op.is_external() ||
         static_cast<const internal::ExternalOperator*>(internal::Access::HeadOf(op))->nests;
}

}  // namespace keyway
