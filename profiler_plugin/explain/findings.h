// The rules that turn accounts into an explanation.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_FINDINGS_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_FINDINGS_H_

#include <vector>

#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/summary.h"

namespace keyway::profiler::internal {

// The findings of one process. `workers` is the account of its DataLoader's workers, or null.
std::vector<Finding> FindInProcess(const Account& account, const Account* workers);

// Those about communication. If the others wait for one rank, that finding comes first, and
// `straggler` is set to the rank. `ranks` are in order.
std::vector<Finding> FindAmongRanks(const std::vector<const Account*>& ranks,
                                    const Account*& straggler);

// `summary` is of the same events as the accounts.
Explanation ExplainAccounts(std::vector<Account> accounts, Summary summary);

// The process that an explanation's times are of, or null.
const Account* LeadOf(const std::vector<Account>& accounts);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_FINDINGS_H_
