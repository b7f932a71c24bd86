#ifndef KEYWAY_DISPATCHER_EVENTS_EXTERNAL_OPERATOR_H_
#define KEYWAY_DISPATCHER_EVENTS_EXTERNAL_OPERATOR_H_

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/operator_record.h"
#include "keyway/dispatcher/types/type_info.h"

namespace keyway::internal {

// An operator that another runtime runs. It has no table, and the registry does not know it. Its
// inputs have type descriptors, so callbacks read them as they read the arguments of any other
// call. Immutable and never freed.
struct ExternalOperator : OperatorHead, OperatorRecord {
  bool nests;
  const Signature* input_types;
  Frame without_inputs;  // What callbacks see if the host gives no inputs: a None for each.
};

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_EVENTS_EXTERNAL_OPERATOR_H_
