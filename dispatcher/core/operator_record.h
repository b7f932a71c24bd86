// What is known of every operator, whether the dispatcher runs it or another runtime does.

#ifndef KEYWAY_DISPATCHER_CORE_OPERATOR_RECORD_H_
#define KEYWAY_DISPATCHER_CORE_OPERATOR_RECORD_H_

#include <string>
#include <string_view>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/kept_schema.h"
#include "keyway/dispatcher/types/signature.h"

namespace keyway::internal {

// Never freed or moved.
struct OperatorRecord {
  // Names the operator, gives it the next id, and points `head` here. Throws if there is no id
  // left. The caller must hold RegistryMutex(), as for SetSignature.
  void Begin(OperatorHead& head, std::string_view given_name, std::string_view overload);
  void SetSignature(OperatorHead& head, const KeptSignature& kept);

  std::string full_name;
  std::string_view name;  // Without the overload. NUL-terminated.
  KeptSchema schema;
  // Null until the operator is defined, and then fixed. No call reaches the operator before then.
  const KeptSignature* signature = nullptr;
};

// "nn::add.out"
std::string FullName(std::string_view name, std::string_view overload);

// Lets FindOperatorById find an operator, which must be complete.
void PublishById(const OperatorHead& head);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_OPERATOR_RECORD_H_
