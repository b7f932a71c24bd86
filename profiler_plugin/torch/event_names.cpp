#include "keyway/profiler_plugin/torch/event_names.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "keyway/dispatcher/external_events.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/torch/inputs.h"

namespace keyway::pytorch {
namespace {

// SubjectOf reads RecordFunction's private member `fn_`, which holds the event's schema or else its
// name. The public accessors will not do: they either copy the schema or do not say whether there
// is one, and the name of an event without a schema has no stable address to use as a key.
//
// The access is legal because an explicit template instantiation may name a private member. The
// compiler still checks the member's type.
using Subject = std::variant<std::string, at::RecordFunction::schema_ref_t>;
const Subject& SubjectOf(const at::RecordFunction& function);
template <Subject at::RecordFunction::* kMember>
struct SubjectReader {
  friend const Subject& SubjectOf(const at::RecordFunction& function) { return function.*kMember; }
};
template struct SubjectReader<&at::RecordFunction::fn_>;

// Operators without a schema are named by the program, which may generate new names without end. A
// declared operator is never freed, so past this many names, new ones are recorded as scopes.
constexpr std::size_t kMaxNames = 32'768;
const EventName* const kPlainScope = new EventName;

// Every EventName so far. Lookups try `cache` first, and take this lock only on a miss.
struct Names {
  Names() {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] { Get().mutex.unlock(); });
  }
  static Names& Get() {
    static Names* const kNames = new Names;
    return *kNames;
  }

  std::mutex mutex;
  std::map<const c10::FunctionSchema*, const EventName*> by_schema;
  std::map<std::tuple<std::string, std::size_t>, const EventName*, std::less<>> by_text;
};

// A direct-mapped cache in front of Names. Entries are stored with release ordering under
// Names::mutex, and loaded with acquire ordering by NameOf and NameWithoutSchema.
std::array<std::atomic<const EventName*>, 8192> cache;

std::atomic<const EventName*>& CacheEntry(std::uint64_t key) {
  return cache[(key * 0x9E3779B97F4A7C15U) >> 51];  // Fibonacci hashing, to 13 bits.
}
std::atomic<const EventName*>& CacheEntry(const c10::FunctionSchema& schema) {
  return CacheEntry(reinterpret_cast<std::uintptr_t>(&schema));
}

Operator Declare(const c10::FunctionSchema& schema) {
  std::vector<std::string> types;
  std::vector<ExternalParameter> parameters;
  types.reserve(schema.arguments().size());
  for (const c10::Argument& argument : schema.arguments()) {
    parameters.push_back(
        {argument.name(), types.emplace_back(argument.type()->str()), &DescribeInput});
  }
  if (parameters.size() > kMaxInputs) parameters.clear();
  const Operator op = DeclareOperator(schema.name(), schema.overload_name(), parameters);
  if (const profiler::FlopFormula formula = profiler::TorchFlopFormula(schema.name())) {
    profiler::SetFlopFormula(op, formula);
  }
  return op;
}

[[gnu::noinline]] const EventName& LookUp(const c10::FunctionSchema& schema) {
  Names& names = Names::Get();
  const std::scoped_lock lock(names.mutex);
  const EventName*& name = names.by_schema[&schema];
  if (name == nullptr) name = new EventName{Declare(schema), std::nullopt, &schema, "", 0};
  CacheEntry(schema).store(name, std::memory_order_release);
  return *name;
}

// The id in the name of an Inductor graph's range, such as 3 for "graph_3_inductor_wrapper_call".
std::optional<std::int64_t> InductorGraphId(std::string_view text) {
  constexpr std::string_view kPrefix = "graph_";
  std::int64_t id = 0;
  if (!text.starts_with(kPrefix)) return std::nullopt;
  std::from_chars(text.data() + kPrefix.size(), text.data() + text.size(), id);
  const std::string expected =
      std::string(kPrefix) + std::to_string(id) + "_" + std::string(kInductorGraphName);
  return text == expected ? std::optional(id) : std::nullopt;
}

[[gnu::noinline]] const EventName& LookUp(const std::string& text, std::size_t input_count,
                                          std::atomic<const EventName*>& cached) {
  Names& names = Names::Get();
  const std::scoped_lock lock(names.mutex);
  auto found = names.by_text.find(std::tie(text, input_count));
  if (found == names.by_text.end()) {
    if (names.by_text.size() == kMaxNames) return *kPlainScope;
    EventName name{std::nullopt, InductorGraphId(text), nullptr, text, input_count};
    name.is_mode_range = text == "PythonDispatchMode";
    if (!name.graph_id) {
      name.op = DeclareOperator(
          text, "", std::vector<ExternalParameter>(input_count, {"", "IValue", &DescribeInput}));
    }
    found =
        names.by_text.emplace(std::tuple(text, input_count), new EventName(std::move(name))).first;
  }
  cached.store(found->second, std::memory_order_release);
  return *found->second;
}

[[gnu::noinline]] const EventName& NameWithoutSchema(const at::RecordFunction& function,
                                                     const std::string& text) {
  if (function.scope() == at::RecordScope::USER_SCOPE && !InductorGraphId(text))
    return *kPlainScope;
  const std::size_t input_count =
      function.inputs().size() <= kMaxInputs ? function.inputs().size() : 0;
  std::atomic<const EventName*>& cached = CacheEntry(std::hash<std::string>()(text) + input_count);
  const EventName* const name = cached.load(std::memory_order_acquire);
  const bool is_hit = name != nullptr && name->schema == nullptr && name->text == text &&
                      name->input_count == input_count;
  return is_hit ? *name : LookUp(text, input_count, cached);
}

class CacheEvictor final : public c10::OpRegistrationListener {
 public:
  void onOperatorRegistered(const c10::OperatorHandle& /*op*/) override {}
  void onOperatorDeregistered(const c10::OperatorHandle& op) override {
    Names& names = Names::Get();
    const std::scoped_lock lock(names.mutex);
    names.by_schema.erase(&op.schema());
    CacheEntry(op.schema()).store(nullptr, std::memory_order_release);
  }
};

}  // namespace

const EventName& NameOf(const at::RecordFunction& function) {
  const Subject& subject = SubjectOf(function);
  if (const auto* const text = std::get_if<std::string>(&subject)) {
    return NameWithoutSchema(function, *text);
  }
  const c10::FunctionSchema& schema = *std::get_if<at::RecordFunction::schema_ref_t>(&subject);
  const EventName* const name = CacheEntry(schema).load(std::memory_order_acquire);
  return name != nullptr && name->schema == &schema ? *name : LookUp(schema);
}

void WatchForUnloadedOperators() {
  // Never destroyed, since libraries deregister their operators at exit.
  [[maybe_unused]] static const auto* const kRegistration = new c10::RegistrationHandleRAII(
      c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<CacheEvictor>()));
}

}  // namespace keyway::pytorch
