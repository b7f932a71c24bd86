#include "keyway/dispatcher/core/operator_record.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/types/signature.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

// The defined operators, indexed by id. Only the pages in use ever take memory. Stored with
// release, and loaded with acquire.
std::array<std::atomic<const OperatorHead*>, Operator::kMaxCount> operators_by_id;
std::uint32_t next_operator_id = 0;

}  // namespace

[[gnu::cold]] void OperatorRecord::Begin(OperatorHead& head, std::string_view given_name,
                                         std::string_view overload) {
  full_name = FullName(given_name, overload);
  if (next_operator_id == Operator::kMaxCount) {
    throw Error(support::Concat("keyway: no room for ", support::Printable(full_name),
                                ": the limit is ", Operator::kMaxCount,
                                " operators. Reuse their names."));
  }
  name = overload.empty() ? full_name.c_str() : Intern(given_name);
  head.record = this;
  head.id = next_operator_id++;
}

void OperatorRecord::SetSignature(OperatorHead& head, const KeptSignature& kept) {
  signature = &kept;
  head.arity = static_cast<std::uint16_t>(kept.parameters.size());
  head.returns_void = kept.result.type.is_void();
}

std::string FullName(std::string_view name, std::string_view overload) {
  return overload.empty() ? std::string(name) : support::Concat(name, ".", overload);
}

void PublishById(const OperatorHead& head) {
  operators_by_id[head.id].store(&head, std::memory_order_release);
}

}  // namespace internal

std::optional<Operator> FindOperatorById(std::uint32_t id) noexcept {
  if (id >= Operator::kMaxCount) return std::nullopt;
  const auto* const head = internal::operators_by_id[id].load(std::memory_order_acquire);
  return head != nullptr ? std::optional(internal::Access::Make<Operator>(head)) : std::nullopt;
}

}  // namespace keyway
