// Makes accounts from the events of a profile.

#ifndef KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_ACCOUNTS_H_
#define KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_ACCOUNTS_H_

#include <optional>
#include <vector>

#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/profile.h"

namespace keyway::profiler::internal {

// One for each rank that has events on a thread. If the profile is a trace that holds sampled
// accounts, it gives those.
std::vector<Account> AccountsOf(const Profile& profile);

// The memory of one process's profile, with its last allocation that failed in place of the peak.
std::optional<MemoryUse> MemoryAtFailure(const Profile& profile);

// Adds to a sampled account what a sampler cannot see: the use of the device, and the share of each
// operator's time in which it waits for that. `recorded` covers some of the same steps, and stands
// for the rest as far as they are alike.
void AddDeviceUse(const Account& recorded, Account& sampled);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_EXPLAIN_PROFILE_ACCOUNTS_H_
