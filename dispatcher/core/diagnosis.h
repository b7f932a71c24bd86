// Text that explains a dispatch, shared by errors, table dumps and the trace. All of it is safe to
// print on a terminal.

#ifndef KEYWAY_DISPATCHER_CORE_DIAGNOSIS_H_
#define KEYWAY_DISPATCHER_CORE_DIAGNOSIS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/source_location.h"

namespace keyway::internal {

struct Decision;

// "argument 1 'other'", or "argument 1" if the schema has no name for it.
std::string ShowArgument(const Entry& entry, std::size_t index);

// "default kernel registered at kernels.cpp:12"
std::string Show(const Kernel& kernel);

// "key CPU", "key Autograd on CPU", "the default kernel" or "the composite"
std::string Show(Place place);

// The number of characters to insert, delete or replace to turn one name into the other.
std::size_t EditDistance(std::string_view a, std::string_view b);

// The line that included or excluded a key on this thread, if a live guard did.
std::optional<SourceLocation> WhereIncluded(Key key);
std::optional<SourceLocation> WhereExcluded(Key key);

// Throws the error for a decision that found no kernel.
[[noreturn]] void FailNoKernel(const Decision& decision);

// The same for a redispatch by `sender`, a boxed kernel or a fallback that ran at key `from`.
[[noreturn]] void FailNoKernelAfter(const Decision& decision, const Kernel& sender, Key from);

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_CORE_DIAGNOSIS_H_
