// The dispatch trace: its options, its filters and every word that it prints. No header holds any
// of this, so editing it recompiles this file alone.

#include "keyway/dispatcher/dispatch_trace.h"

#include <fnmatch.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "keyway/dispatcher/base/locks.h"
#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/diagnosis.h"
#include "keyway/dispatcher/core/dispatch.h"
#include "keyway/dispatcher/core/registry.h"
#include "keyway/dispatcher/core/trace_hook.h"
#include "keyway/dispatcher/debug/trace_output.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_guards.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/key_registry.h"
#include "keyway/dispatcher/keys/state.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/dispatcher/operator.h"
#include "keyway/dispatcher/source_location.h"
#include "keyway/dispatcher/types/boxing.h"
#include "keyway/dispatcher/value.h"
#include "keyway/support/concat.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/loaded_code.h"
#include "keyway/support/mutex.h"
#include "keyway/support/stack_trace.h"
#include "keyway/support/text.h"

namespace keyway {
namespace internal {
namespace {

using support::Printable;

// Options.

constexpr std::string_view kValidForms =
    "Valid forms: 0, 1 or 2, then any of op=GLOB, key=GLOB, stack, stack=FRAMES, thread and "
    "file=PATH, separated by commas.";
constexpr int kDefaultFrames = 12;
constexpr int kMaxFrames = 100;

struct Options {
  int level = 1;
  std::vector<std::string> ops;
  std::vector<std::string> keys;
  int frames = 0;
  bool thread = false;
  std::string file;
};

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::any_of(choices.begin(), choices.end(),
                     [word](auto choice) { return absl::EqualsIgnoreCase(word, choice); });
}

// Removes the part of `text` up to `separator`, and returns it without the white space around it.
std::string_view TakeUpTo(char separator, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return absl::StripAsciiWhitespace(part);
}

// Applies one item to `options`. Returns false if the item is not valid.
bool ParseItem(std::string_view item, Options& options) {
  std::string_view value = item;
  const std::string_view name = TakeUpTo('=', value);
  value = TakeUpTo(',', value);
  if (support::MeansOff(item)) {
    options.level = 0;
  } else if (IsOneOf(item, {"1", "on", "true", "yes"})) {
    options.level = 1;
  } else if (item == "2") {
    options.level = 2;
  } else if (IsOneOf(item, {"thread"})) {
    options.thread = true;
  } else if (IsOneOf(item, {"stack"})) {
    options.frames = kDefaultFrames;
  } else if (IsOneOf(name, {"stack"})) {
    return absl::SimpleAtoi(value, &options.frames) && options.frames >= 1 &&
           options.frames <= kMaxFrames;
  } else if (IsOneOf(name, {"op", "key"}) && !value.empty()) {
    (IsOneOf(name, {"op"}) ? options.ops : options.keys).emplace_back(value);
  } else if (IsOneOf(name, {"file"}) && !value.empty()) {
    options.file = support::ExpandProcessId(value);
  } else {
    return false;
  }
  return true;
}

Options ParseOptions(std::string_view text) {
  Options options;
  bool has_item = false;
  while (!text.empty()) {
    const std::string_view item = TakeUpTo(',', text);
    has_item |= !item.empty();
    if (!item.empty() && !ParseItem(item, options))
      throw Error(support::Concat("cannot make sense of '", Printable(item), "'"));
  }
  if (!has_item) options.level = 0;
  return options;
}

// Filters.

// Whether `names` pass a filter. A glob that starts with '-' rejects what it matches. If there are
// any other globs, at least one of them must match.
bool Passes(const std::vector<std::string>& globs, std::initializer_list<const char*> names) {
  std::optional<bool> chosen;
  for (const std::string& glob : globs) {
    const bool rejects = glob[0] == '-';
    const bool matches = std::any_of(names.begin(), names.end(), [&](const char* name) {
      return fnmatch(glob.c_str() + (rejects ? 1 : 0), name, 0) == 0;
    });
    if (rejects && matches) return false;
    if (!rejects) chosen = chosen.value_or(false) || matches;
  }
  return chosen.value_or(true);
}

bool Selects(const Options& options, const Decision& decision) {
  const Entry& entry = decision.entry();
  return Passes(options.ops, {entry.full_name.c_str(), entry.name.data()}) &&
         Passes(options.keys, {decision.keys.Highest().name()});
}

// Formatting.

// Without a limit, the trace of a runaway recursion would grow with the square of its depth.
constexpr int kMaxIndent = 256;

// The lines for one dispatch.
class Record {
 public:
  Record(const Options& options, int depth) : margin_(std::min(depth, kMaxIndent), ' ') {
    if (depth > kMaxIndent) margin_ += support::Concat("(depth ", depth, ") ");
    if (options.thread) margin_ = support::Concat("[tid ", syscall(SYS_gettid), "]", margin_);
  }

  template <class... Parts>
  void Line(const Parts&... parts) {
    text_ += support::Concat(margin_, parts..., "\n");
  }
  template <class... Parts>
  void Detail(const Parts&... parts) {
    Line("  | ", parts...);
  }

  std::string Finish() && { return std::move(text_); }

 private:
  std::string margin_;
  std::string text_;
};

// "{Autograd at model.cpp:12, Logging at main.cpp:7}"
template <class Locate>
std::string ShowWithPlaces(KeySet keys, Locate locate) {
  std::string text;
  for (const Key key : keys) {
    const std::optional<SourceLocation> where = locate(key);
    text += support::Concat(text.empty() ? "" : ", ", Show(key),
                            where ? support::Concat(" at ", Show(*where)) : "");
  }
  return support::Concat("{", text, "}");
}

void AddReasons(const Decision& decision, Record& record) {
  record.Detail("keys: ", Show(decision.keys));

  const auto arguments = Access::Make<Arguments>(&decision.frame);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const ValueView argument = arguments[i];
    const std::string type = Printable(argument.type_name());
    const std::string value = argument.ToString();
    record.Detail(ShowArgument(decision.entry(), i), ": ", type,
                  value == type ? "" : support::Concat(" ", value),
                  argument.keys().empty() ? "" : support::Concat(", keys ", Show(argument.keys())));
  }

  if (!IsCall(decision.entrance)) {
    record.Detail("given: ", Show(decision.wanted));  // A redispatch reads no thread state.
  } else {
    const KeySet everywhere =
        KeySet::FromBits(__atomic_load_n(&process_context.included, __ATOMIC_RELAXED));
    record.Detail("included: ", ShowWithPlaces(IncludedKeys() | everywhere, [](Key key) {
                    return IncludedKeys().Has(key) ? WhereIncluded(key)
                                                   : WhereIncludedEverywhere(key);
                  }));
    record.Detail("excluded: ", ShowWithPlaces(ExcludedKeys(), WhereExcluded));
  }
  record.Detail("fallthroughs: ", ShowWithPlaces(decision.wanted - decision.keys, [&](Key key) {
                  return decision.resolution[key.index()]->where;
                }));
  if (decision.declining != nullptr) record.Detail("declined by: ", Show(*decision.declining));
  if (decision.fused != nullptr)
    record.Detail("composite: gives way to the ", Show(*decision.fused));
  record.Detail(
      "runs: ",
      decision.kernel != nullptr ? Show(*decision.kernel) : "nothing, for there is no kernel",
      decision.is_for_backend ? support::Concat(" for ", Show(decision.backend)) : "");
}

void AddStack(int frames, Record& record) {
  std::array<const void*, std::size_t{8} * kMaxFrames> addresses;  // Many may be keyway's own.
  const auto room = absl::MakeSpan(addresses).subspan(0, 16 + (std::size_t{8} * frames));
  int index = 0;
  for (const std::string& frame :
       support::Symbolize(support::CaptureStack(room), support::CodeVersion())) {
    if (index == frames) break;
    record.Detail("#", index++, " ", Printable(frame));
  }
}

std::string Format(const Options& options, const Decision& decision, int depth) {
  static constexpr const char* kLabels[] = {"call", "callBoxed", "redispatch", "decline", "retry"};
  Record record(options, depth);
  record.Line("[", kLabels[static_cast<int>(decision.entrance)], "] op=[",
              Printable(decision.entry().full_name), "], key=[", Show(decision.keys.Highest()),
              "]");
  if (options.level >= 2) AddReasons(decision, record);
  if (options.frames > 0) AddStack(options.frames, record);
  return std::move(record).Finish();
}

}  // namespace

// Switching.

struct Tracer {
  Options options;
  ScopedDispatchTrace::Sink sink ABSL_GUARDED_BY(TraceMutex());  // Null once the trace has ended.
};

namespace {

// The trace's indentation for this thread. It is not kept in thread-local storage, because a kernel
// on a fiber may end on another thread, after the first thread has exited. The counters are reused
// every 4,096 threads, which at worst indents some lines wrongly.
std::atomic<int>& ThisThreadsDepth() {
  static std::array<std::atomic<int>, 4096> depths;
  static std::atomic<std::size_t> threads{0};
  static __thread std::atomic<int>* depth = nullptr;
  if (depth == nullptr) depth = &depths[threads++ % depths.size()];
  return *depth;
}

// Set while this thread is in Trace. A sink or a Describe may call operators, and those calls are
// not traced.
__thread bool reporting = false;

std::vector<std::shared_ptr<Tracer>>& Tracers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(TraceMutex()) {
  static absl::NoDestructor<std::vector<std::shared_ptr<Tracer>>> tracers;
  return *tracers;
}

std::vector<std::shared_ptr<Tracer>> CopyTracers() {
  const support::MutexLock lock(TraceMutex());
  return Tracers();
}

// While any trace is on, every table entry is null. All calls then take the slow path, so the fast
// path needs no test for the trace.
void UpdateSwitch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(TraceMutex()) {
  tracing = !Tracers().empty();
  Registry::Locked()->SetFastPath(Tracers().empty());
}

// Returns null if the options say "off".
Tracer* StartTracer(std::string_view text, ScopedDispatchTrace::Sink sink) {
  Options options = ParseOptions(text);
  if (options.level == 0) return nullptr;
  if (!sink) {
    sink = [output = std::make_shared<TraceOutput>(options.file)](std::string_view lines) {
      output->Write(lines);
    };
  } else if (!options.file.empty()) {
    throw Error("a trace goes to a file or to a sink, but not to both");
  }
  const support::MutexLock lock(TraceMutex());
  Tracers().push_back(std::make_shared<Tracer>(Tracer{std::move(options), std::move(sink)}));
  UpdateSwitch();
  return Tracers().back().get();
}

bool ReadEnvironment() {
  const absl::Cleanup keep_errno = [callers = errno] { errno = callers; };
  for (const char* variable : {"KEYWAY_SHOW_DISPATCH_TRACE", "TORCH_SHOW_DISPATCH_TRACE"}) {
    // The value can name a file to write, so a set-user-id program must not obey it.
    const char* const value = secure_getenv(variable);
    if (value == nullptr) continue;
    try {
      StartTracer(value, nullptr);
    } catch (const Error& error) {
      TraceOutput("").Write(support::Concat("keyway: ignoring ", variable, ": ", error.what(), ". ",
                                            kValidForms, "\n"));
    }
    break;
  }
  return true;
}

}  // namespace

void StartTraceFromEnvironment() { [[maybe_unused]] static const bool done = ReadEnvironment(); }

TraceLevel::TraceLevel() : depth_(ThisThreadsDepth()) { ++depth_; }
TraceLevel::~TraceLevel() { --depth_; }

void Trace(const Decision& decision) noexcept {
  if (std::exchange(reporting, true)) return;
  const int callers_errno = errno;
  // A sink may write, and cancellation cannot unwind through noexcept.
  const support::CancellationBlocked blocked;
  for (const auto& tracer : CopyTracers()) {
    try {
      if (!Selects(tracer->options, decision)) continue;
      // Format without the lock, since a Describe or the symboliser may wait for other threads.
      const std::string lines = Format(tracer->options, decision, ThisThreadsDepth());
      const support::MutexLock sink_lock(TraceMutex());
      if (tracer->sink) tracer->sink(lines);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a fault in the trace never fails an operator.
    }
  }
  errno = callers_errno;
  reporting = false;
}

std::string ExplainBoxed(Operator op, void** arguments, const Signature& signature) {
  const Frame frame{arguments, &Registry::Locked()->Get(op), &signature, {}, {}, {}};
  Options options;
  options.level = 2;
  return Format(options, Decision(frame, Entrance::kCall, KeySet()), 1);
}

}  // namespace internal

ScopedDispatchTrace::ScopedDispatchTrace(std::string_view options, Sink sink) {
  // Read the environment now. Otherwise a sink that calls an operator could be the first to do so,
  // and would deadlock on TraceMutex().
  internal::StartTraceFromEnvironment();
  try {
    tracer_ = internal::StartTracer(options, std::move(sink));
  } catch (const Error& error) {
    throw Error(support::Concat("keyway: bad dispatch trace options: ", error.what(), ". ",
                                internal::kValidForms));
  }
}

ScopedDispatchTrace::~ScopedDispatchTrace() {
  if (tracer_ == nullptr) return;
  Sink ended;  // The sink is destroyed after the lock is released.
  const support::MutexLock lock(internal::TraceMutex());
  auto& tracers = internal::Tracers();
  const auto found = std::find_if(tracers.begin(), tracers.end(),
                                  [this](const auto& tracer) { return tracer.get() == tracer_; });
  ended = std::exchange(tracer_->sink, nullptr);
  tracers.erase(found);
  internal::UpdateSwitch();
}

}  // namespace keyway
