#include "keyway/profiler_plugin/session/output_names.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "keyway/profiler_plugin/export.h"
#include "keyway/profiler_plugin/format.h"
#include "keyway/profiler_plugin/model/run_mark.h"
#include "keyway/profiler_plugin/output/files/output_file.h"
#include "keyway/support/processes.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

// -1 if it is not set to a number.
int NumberFromEnvironment(const char* variable) {
  const char* const text = secure_getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : -1;
}

// Where the ending of a file's name begins, such as ".json" or ".json.gz".
std::size_t EndingOf(std::string_view path) {
  const std::size_t name = path.rfind('/') + 1;
  const std::size_t end = path.size() - (absl::EndsWithIgnoreCase(path, ".gz") ? 3 : 0);
  const std::size_t dot = path.substr(0, end).rfind('.');
  return dot != std::string_view::npos && dot > name ? dot : end;
}

bool TryWrite(OwnName& name, std::int64_t keep_since_ns, OutputName::Fill fill) {
  if (WrittenAtNs(name.path) >= keep_since_ns) return false;
  OutputFile file(name.path);
  fill(file, name);
  if (!file.CommitUnlessWrittenSince(keep_since_ns)) return false;
  name.written_ns = WrittenAtNs(name.path);
  return true;
}

}  // namespace

TraceOptions RankFromEnvironment() {
  // torchrun comes first, since it is often started by one of the others.
  for (const auto& [rank_variable, size_variable] :
       {std::pair("RANK", "WORLD_SIZE"),
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_NTASKS"}}) {
    const int rank = NumberFromEnvironment(rank_variable);
    const int size = NumberFromEnvironment(size_variable);
    if (rank >= 0) return {rank, size > rank ? size : 0, {}};
  }
  return {};
}

bool IsARestart() {
  return NumberFromEnvironment("TORCHELASTIC_RESTART_COUNT") > 0 ||
         NumberFromEnvironment("SLURM_RESTART_COUNT") > 0;
}

Origin Origin::Here() {
  std::error_code ignored;  // A folder that has been removed has no name.
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return {std::filesystem::current_path(ignored), now.count(), getpid()};
}

OutputName OutputName::Explicit(std::string pattern, Origin origin, const TraceOptions& rank) {
  OutputName name(std::move(pattern), std::move(origin));
  name.explicit_rank_ = rank;
  return name;
}

bool OutputName::is_led_here() const { return origin_.leader == getpid(); }
bool OutputName::names_each_process() const { return absl::StrContains(pattern_, "%p"); }

int OutputName::FirstAttempt() const {
  if (explicit_rank_) return kAsGiven;
  // A daemon's launcher has ended, so the daemon gets the name unless the launcher has used it.
  return is_led_here() || support::HasEnded(origin_.leader) ? kWithRank : kWithProcessId;
}

OwnName OutputName::NameFor(int attempt, std::string_view number) const {
  const TraceOptions rank = Rank();
  const std::filesystem::path folder = origin_.folder;
  std::string name = absl::StrReplaceAll(support::ExpandProcessId(pattern_),
                                         {{"%r", absl::StrCat(rank.rank)}, {"%n", number}});
  if (IsNotAFile(folder / name)) {
    if (attempt < kWithProcessId || name == "/dev/null") return {folder / name, true};
    // The output of several processes would mix in a pipe, so the others write files.
    name = absl::StrCat("keyway",
                        EndingOf(name) < name.size() ? name.substr(EndingOf(name)) : ".json");
  }
  std::string added;
  if (attempt >= kWithRank && IsInAJob(rank) && !absl::StrContains(pattern_, "%r"))
    absl::StrAppend(&added, ".rank", rank.rank);
  if (attempt >= kWithProcessId && !names_each_process()) absl::StrAppend(&added, ".", getpid());
  if (attempt > kWithProcessId) absl::StrAppend(&added, "-", attempt - kWithRank);
  if (number != "exit" && !absl::StrContains(pattern_, "%n")) absl::StrAppend(&added, ".", number);
  name.insert(EndingOf(name), added);
  return {folder / name, added.empty(), attempt >= kWithProcessId || names_each_process()};
}

OwnName OutputName::Claim(absl::FunctionRef<bool(const OwnName&)> take) const {
  for (int attempt = FirstAttempt();; ++attempt) {
    if (OwnName name = NameFor(attempt, "exit"); take(name)) return name;
  }
}

OwnName OutputName::Write(Fill fill, const std::optional<OwnName>& earlier) const {
  OwnName written = earlier.value_or(OwnName());
  if (earlier && TryWrite(written, earlier->written_ns + 1, fill)) return written;
  Claim([&](const OwnName& name) { return TryWrite(written = name, keep_since_ns(), fill); });
  return written;
}

OwnName OutputName::WriteNumbered(int& number, Fill fill) const {
  while (true) {
    OwnName name = NameFor(kWithRank, absl::StrCat(++number));
    if (TryWrite(name, 0, fill)) return name;
  }
}

TraceOptions OutputName::TraceOptionsFor(const OwnName& name) const {
  const auto file_name = [](const std::filesystem::path& path) { return path.filename().string(); };
  TraceOptions options = Rank();
  options.metadata.emplace_back(
      kRunKey, absl::StrCat(origin_.start_ns, "/", file_name(NameFor(kWithRank, "exit").path), "/",
                            file_name(name.path)));
  return options;
}

MetricLabels OutputName::LabelsFor(const OwnName& name, MetricLabels labels) const {
  const auto add = [&labels](const char* label, int value) {
    const auto is_that_label = [label](const auto& given) { return given.first == label; };
    if (std::none_of(labels.begin(), labels.end(), is_that_label))
      labels.emplace_back(label, absl::StrCat(value));
  };
  const TraceOptions rank = Rank();
  if (absl::StrContains(pattern_, "%r") || (IsInAJob(rank) && !name.is_as_given))
    add("rank", rank.rank);
  if (name.has_process_id) add("pid", getpid());
  return labels;
}

}  // namespace keyway::profiler::internal
