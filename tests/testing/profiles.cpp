#include "keyway/tests/testing/profiles.h"

#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "keyway/profiler_plugin/profiler.h"
#include "keyway/tests/testing/shell.h"

namespace {

void Append(kp::KinetoEvent event, std::string& out) {
  if (!out.empty() && out.back() != '(') out += ' ';
  out.append(event.name()).append(event.finished() ? "" : "+").append(event.is_async() ? "~" : "");
  if (event.children().empty()) return;
  out += '(';
  for (const kp::KinetoEvent child : event.children()) Append(child, out);
  out += ')';
}

DeviceTotals WithoutZeros(DeviceTotals totals) {
  for (auto entry = totals.begin(); entry != totals.end();) {
    entry = entry->second == 0 ? totals.erase(entry) : std::next(entry);
  }
  return totals;
}

}  // namespace

std::string Outline(const kp::Profile& profile) {
  std::string out;
  for (const kp::KinetoEvent event : profile.events()) {
    if (!event.parent()) Append(event, out);
  }
  return out;
}

kp::KinetoEvent EventNamed(const kp::Profile& profile, std::string_view name) {
  for (const kp::KinetoEvent event : profile.events()) {
    if (event.name() == name) return event;
  }
  throw std::runtime_error("no event " + std::string(name));
}

kp::FunctionEvent RowNamed(const kp::Summary& summary, std::string_view name) {
  for (const kp::FunctionEvent& row : summary.rows()) {
    if (row.name == name) return row;
  }
  throw std::runtime_error("no row " + std::string(name));
}

DeviceTotals DeviceTotalsOf(const kp::Profile& profile) {
  DeviceTotals totals;
  const kp::Summary summary = kp::KeyAverages(profile);
  for (const kp::FunctionEvent& row : summary.rows()) {
    const bool is_device = row.kind == kp::EventKind::kDeviceActivity;
    const std::int64_t ns = std::llround(row.self_device_us * 1000);
    totals[(is_device ? "device\t" : "operator\t") + row.name] += ns;
    totals["unattributed\t-"] += is_device ? ns : -ns;
  }
  return WithoutZeros(totals);
}

DeviceTotals ReadDeviceTotals(const std::string& path) {
  DeviceTotals totals;
  for (const std::string& line : Lines(ReadFile(path))) {
    std::vector<std::string> cells = absl::StrSplit(line, '\t');
    if (cells[0] == "kind") continue;
    if (cells[1].rfind("ProfilerStep#", 0) == 0) cells[1] = "ProfilerStep*";
    totals[cells[0] + "\t" + cells[1]] += std::llround(std::stod(cells[3]) * 1000);
  }
  return WithoutZeros(totals);
}

std::vector<std::string> ReferenceTraces(std::string_view folder) {
  std::vector<std::string> stems =
      Lines(Shell("ls " + ReferencePath(folder) + "/*.json.gz | sed 's/.json.gz$//'").out);
  if (stems.empty()) throw std::runtime_error(ReferencePath(folder) + " has no traces.");
  return stems;
}

std::int64_t ResidentBytes() {
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::int64_t from_files = 0;  // Mostly code, which is paged in as it first runs.
  std::ifstream("/proc/self/statm") >> size >> resident >> from_files;
  return (resident - from_files) * sysconf(_SC_PAGESIZE);
}
