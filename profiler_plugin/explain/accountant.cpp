#include "keyway/profiler_plugin/explain/accountant.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "keyway/profiler_plugin/analysis/durations.h"
#include "keyway/profiler_plugin/analysis/frames.h"
#include "keyway/profiler_plugin/explain.h"
#include "keyway/profiler_plugin/explain/account.h"
#include "keyway/profiler_plugin/explain/moment.h"

namespace keyway::profiler::internal {

namespace {

// Past this many, a new site loses its line and its event, and a new module its path.
constexpr std::size_t kMaxKeys = 20'000;
constexpr std::size_t kMaxGroups = 128;

}  // namespace

Accountant::Key Accountant::KeyOf(const Moment& moment) {
  Site site = SiteOf(moment);
  for (const std::string_view frame : moment.stack) {
    has_lines_ |= !FileOf(frame).empty();
    is_worker_ |= IsWorkersLoop(frame);
  }
  const bool is_in_model = site.phase == Phase::kForward || site.phase == Phase::kBackward ||
                           site.phase == Phase::kOutside;
  if (sites_.size() >= kMaxKeys && site_numbers_.count(site) == 0)
    site = {site.phase, site.cause, false, "", ""};
  const auto [known_site, is_new_site] = site_numbers_.try_emplace(std::move(site), sites_.size());
  if (is_new_site) sites_.push_back(&known_site->first);

  std::string module = is_in_model ? ModuleOf(moment.stack) : "";
  if (modules_.size() >= kMaxKeys && module_numbers_.count(module) == 0) module.clear();
  const auto [known_module, is_new_module] = module_numbers_.try_emplace(module, modules_.size());
  if (is_new_module) modules_.push_back(module);
  return {known_site->second, known_module->second};
}

void Accountant::Add(Key key, double us) {
  // Imports and first compilations are set-up whenever they come.
  const Site& site = *sites_[key.site];
  const bool is_setup =
      site.phase == Phase::kSetup ||
      (site.phase == Phase::kCompile && absl::StartsWith(site.event, kCompilePrefix));
  (is_setup ? setup_ : latest_)[key] += us;
}

void Accountant::Move(Times& from, Times& to) {
  for (const auto& [key, us] : from) to[key] += us;
  from.clear();
}

void Accountant::NoteFirstOperator() {
  if (!std::exchange(has_had_operators_, true)) Move(latest_, setup_);
}

void Accountant::EndSteps(StepSource source, std::int64_t count) {
  if (source < source_) return;
  NoteFirstOperator();
  if (std::exchange(source_, source) != source) {
    Move(steady_, before_steps_);
    Move(latest_, before_steps_);
    steps_ = count;
    step_times_ = {};
    history_.clear();
    steps_in_a_group_ = 1;
    return;
  }
  if (count <= 0) return;
  PhaseTimes phases{};
  for (const auto& [key, us] : latest_) At(phases, PhaseOf(key)) += us;
  Move(latest_, steady_);
  steps_ += count;
  step_times_.Add({static_cast<std::uint64_t>(1000 * TotalOf(phases) / static_cast<double>(count)),
                   static_cast<std::uint64_t>(count)});
  AddToHistory(count, phases);
}

void Accountant::AddToHistory(std::int64_t count, const PhaseTimes& phases) {
  const auto add = [](const Explanation::Steps& more, Explanation::Steps& group) {
    group.count += more.count;
    for (std::size_t i = 0; i < kPhaseCount; ++i) group.phases[i] += more.phases[i];
  };
  if (history_.size() == kMaxGroups && history_.back().count >= steps_in_a_group_) {
    for (std::size_t i = 0; i < kMaxGroups / 2; ++i) {
      history_[i] = history_[2 * i];
      add(history_[(2 * i) + 1], history_[i]);
    }
    history_.resize(kMaxGroups / 2);
    steps_in_a_group_ = std::max(2 * steps_in_a_group_, history_.back().count);
  }
  if (history_.empty() || history_.back().count >= steps_in_a_group_) history_.emplace_back();
  add({count, phases}, history_.back());
}

SiteTimes Accountant::Spell(const Times& times) const {
  SiteTimes sites;
  for (const auto& [key, us] : times) sites[*sites_[key.site]] += us;
  return sites;
}

Account Accountant::Finish(Span span) const {
  Times setup = setup_;
  Times before_steps = before_steps_;
  Times steady = steady_;
  Times tail = latest_;
  if (span == Span::kWindow) {
    for (Times* part : {&setup, &before_steps, &tail}) Move(*part, steady);
  }
  // With no whole step to go by, all from the first operator on is judged, or all from a model's
  // one call.
  const bool is_by_calls = source_ == StepSource::kOutermostCall;
  const auto work_us = [this](const Times& times) {
    PhaseTimes phases = PhasesOf(Spell(times));
    return TotalOf(phases) - At(phases, Phase::kOutside);
  };
  const bool is_one_call = is_by_calls && work_us(tail) > work_us(before_steps) / 20;
  Move(before_steps, steady_steps() > 0 || is_one_call ? setup : steady);
  // So is what follows the last step, if that is most of the run.
  if (TotalOf(Spell(tail)) > TotalOf(Spell(steady)) || steady_steps() == 0)
    Move(tail, has_had_operators_ || is_worker_ ? steady : setup);

  Account account;
  account.is_worker = is_worker_;
  account.has_lines = has_lines_;
  account.steps = steps_ + (is_by_calls ? 1 : 0);  // A call is counted when the next begins.
  account.history = history_;
  std::uint64_t seen = 0;
  for (const Histogram::Bin bin : step_times_.Bins()) {
    if (2 * seen < step_times_.count()) account.median_step_us = static_cast<double>(bin.ns) / 1000;
    seen += bin.count;
  }
  for (const auto& [site, us] : Spell(setup)) {
    account.setup[site.phase == Phase::kCompile
                      ? site
                      : Site{Phase::kSetup, Cause::kPlain, false,
                             site.phase == Phase::kSetup ? "" : site.line, ""}] += us;
  }
  account.steady = Spell(steady);
  account.tail = Spell(tail);
  for (const auto& [key, us] : steady) {
    if (key.module != 0) account.modules[modules_[key.module]] += us;
  }
  return account;
}

}  // namespace keyway::profiler::internal
