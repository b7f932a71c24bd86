#ifndef KEYWAY_DISPATCHER_BASE_SECOND_COPY_H_
#define KEYWAY_DISPATCHER_BASE_SECOND_COPY_H_

namespace keyway::internal {

// Marks this copy of the runtime as in use, and warns on stderr if another in the process is too.
// Two copies have two registries, two thread states and two sets of callbacks.
void ReportOtherRuntimes();

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_BASE_SECOND_COPY_H_
