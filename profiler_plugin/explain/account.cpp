#include "keyway/profiler_plugin/explain/account.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/text_lines.h"

namespace keyway::profiler::internal {

namespace {

template <class Key>
void AddTimes(const std::map<Key, double>& more, std::map<Key, double>& times) {
  for (const auto& [key, us] : more) times[key] += us;
}

constexpr std::pair<std::string_view, SiteTimes Account::*> kParts[] = {
    {"setup", &Account::setup}, {"steady", &Account::steady}, {"tail", &Account::tail}};
constexpr std::pair<std::string_view, std::map<std::string, double> Account::*> kTables[] = {
    {"stack", &Account::stacks}, {"module", &Account::modules}};

void WriteMemory(const MemoryUse& use, LineWriter& out) {
  out.Write("memory", use.device, use.peak, use.reserved_at_peak, use.peak_us, use.peak_step,
            use.peak_cause, use.growth_per_step, use.growth_line, use.failed_bytes,
            use.failed_cause, use.cache_growth_per_step);
  for (const MemoryUse::Holder& each : use.holders)
    out.Write("holder", each.bytes, each.role, each.line, each.module);
  for (const std::string& line : use.history_lines) out.Write("history_line", line);
  for (const MemoryUse::Point& each : use.history) {
    out.Write("point", each.us, each.allocated, each.reserved);
    for (const std::int64_t bytes : each.by_line) out.Write("part", bytes);
  }
}

void ReadMemory(LineReader& line, std::vector<MemoryUse>& uses) {
  if (line.kind() == "memory") uses.emplace_back();
  if (uses.empty()) return;
  MemoryUse& use = uses.back();
  if (line.kind() == "memory") {
    line.Read(use.device, use.peak, use.reserved_at_peak, use.peak_us, use.peak_step,
              use.peak_cause, use.growth_per_step, use.growth_line, use.failed_bytes,
              use.failed_cause, use.cache_growth_per_step);
  } else if (line.kind() == "holder" && use.holders.size() < 4096) {
    MemoryUse::Holder& each = use.holders.emplace_back();
    line.Read(each.bytes, each.role, each.line, each.module);
    each.role = std::min(each.role, MemoryRole::kFailedStep);
  } else if (line.kind() == "history_line") {
    line.Read(use.history_lines.emplace_back());
  } else if (line.kind() == "point") {
    MemoryUse::Point& each = use.history.emplace_back();
    line.Read(each.us, each.allocated, each.reserved);
  } else if (line.kind() == "part" && !use.history.empty()) {
    line.Read(use.history.back().by_line.emplace_back());
  }
}

void ReadLine(LineReader& line, Account& account) {
  ReadMemory(line, account.memory);
  for (const auto& [kind, part] : kParts) {
    if (line.kind() != kind) continue;
    Site site;
    double us = 0;
    line.Read(us, site.phase, site.cause, site.is_direct, site.line, site.event);
    site.phase = std::min(site.phase, Phase::kOutside);
    (account.*part)[site] += us;
  }
  for (const auto& [kind, table] : kTables) {
    if (line.kind() != kind) continue;
    std::string key;
    line.Read(key);
    line.Read((account.*table)[key]);
  }
  DeviceUse& use = account.device;
  if (line.kind() == "device")
    line.Read(use.name, use.span_us, use.busy_us, use.exposed_communication_us, use.top_work,
              use.top_work_us);
  if (line.kind() == "note") line.Read(account.notes.emplace_back());
  if (line.kind() != "steps") return;
  Explanation::Steps& steps = account.history.emplace_back();
  line.Read(steps.count);
  for (double& us : steps.phases) line.Read(us);
}

}  // namespace

Account& Account::operator+=(const Account& other) {
  has_lines |= other.has_lines;
  is_sampled |= other.is_sampled;
  if (other.steps > steps) median_step_us = other.median_step_us;
  steps += other.steps;
  for (const auto& [kind, part] : kParts) AddTimes(other.*part, this->*part);
  for (const auto& [kind, table] : kTables) AddTimes(other.*table, this->*table);
  for (std::size_t i = 0; i < other.history.size() && history.size() < 128; ++i)
    history.push_back(other.history[i]);
  if (device.top_work.empty())
    device.name = other.device.name, device.top_work = other.device.top_work;
  if (device.top_work == other.device.top_work) device.top_work_us += other.device.top_work_us;
  for (const auto field :
       {&DeviceUse::span_us, &DeviceUse::busy_us, &DeviceUse::exposed_communication_us})
    device.*field += other.device.*field;
  for (const MemoryUse& more : other.memory) {
    const auto known = std::find_if(memory.begin(), memory.end(), [&](const MemoryUse& each) {
      return each.device == more.device;
    });
    if (known == memory.end()) {
      memory.push_back(more);
    } else if (std::pair(more.failed_bytes > 0, more.peak) >
               std::pair(known->failed_bytes > 0, known->peak)) {
      *known = more;
    }
  }
  for (const std::string& note : other.notes) {
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  }
  return *this;
}

std::string RoughBytes(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (amount < 999.5) return absl::StrFormat("%.3g %s", amount, unit);
    amount /= 1024;
  }
  return absl::StrFormat("%.3g EiB", amount);
}

double TotalOf(const SiteTimes& sites) { return TotalOf(PhasesOf(sites)); }
double TotalOf(const PhaseTimes& phases) {
  return std::accumulate(phases.begin(), phases.end(), 0.0);
}

PhaseTimes PhasesOf(const SiteTimes& sites) {
  PhaseTimes phases{};
  for (const auto& [site, us] : sites) At(phases, site.phase) += us;
  return phases;
}

std::string EncodeAccounts(const std::vector<Account>& accounts) {
  LineWriter out;
  for (const Account& each : accounts) {
    out.Write("account", each.rank, each.process, each.is_worker, each.has_lines, each.steps,
              each.median_step_us, each.is_sampled);
    for (const auto& [kind, part] : kParts) {
      for (const auto& [site, us] : each.*part)
        out.Write(kind, us, site.phase, site.cause, site.is_direct, site.line, site.event);
    }
    for (const auto& [kind, table] : kTables) {
      for (const auto& [key, us] : each.*table) out.Write(kind, key, us);
    }
    for (const Explanation::Steps& steps : each.history)
      std::apply([&](auto... us) { out.Write("steps", steps.count, us...); }, steps.phases);
    const DeviceUse& use = each.device;
    out.Write("device", use.name, use.span_us, use.busy_us, use.exposed_communication_us,
              use.top_work, use.top_work_us);
    for (const MemoryUse& memory : each.memory) WriteMemory(memory, out);
    for (const std::string& note : each.notes) out.Write("note", note);
  }
  return std::move(out.text);
}

std::vector<Account> DecodeAccounts(std::string_view text) {
  std::vector<Account> accounts;
  for (const std::string_view each : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    LineReader line(each);
    if (line.kind() == "account") {
      Account& account = accounts.emplace_back();
      line.Read(account.rank, account.process, account.is_worker, account.has_lines, account.steps,
                account.median_step_us, account.is_sampled);
    } else if (!accounts.empty()) {
      ReadLine(line, accounts.back());
    }
  }
  return accounts;
}

void AddAccount(Account more, std::vector<Account>& accounts) {
  for (Account& known : accounts) {
    if (known.rank != more.rank || known.is_worker != more.is_worker ||
        (!more.is_worker && known.process != more.process))
      continue;
    known += more;
    return;
  }
  accounts.push_back(std::move(more));
}

}  // namespace keyway::profiler::internal
