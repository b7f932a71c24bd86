#include "keyway/profiler_plugin/torch/event_names.h"

#include <pthread.h>

#include <algorithm>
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
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/external_events.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/profiler_plugin/annotations.h"
#include "keyway/profiler_plugin/torch/inputs.h"
#include "keyway/profiler_plugin/torch/layout.h"

namespace keyway::pytorch {
namespace {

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
  std::map<const FunctionSchema*, const EventName*> by_schema;
  // Those that `by_schema` has ever had, so that forgetting them again and again takes no memory.
  std::map<std::pair<const FunctionSchema*, std::string>, const EventName*> by_schema_and_text;
  std::map<std::tuple<std::string, std::size_t>, const EventName*, std::less<>> by_text;
};

// A direct-mapped cache in front of Names. Entries are stored with release ordering under
// Names::mutex, and loaded with acquire ordering by NameOf and NameWithoutSchema.
std::array<std::atomic<const EventName*>, 8192> cache;

std::atomic<const EventName*>& CacheEntry(std::uint64_t key) {
  return cache[(key * 0x9E3779B97F4A7C15U) >> 51];  // Fibonacci hashing, to 13 bits.
}
std::atomic<const EventName*>& CacheEntry(const FunctionSchema& schema) {
  return CacheEntry(reinterpret_cast<std::uintptr_t>(&schema));
}

Schema ParseOrName(const std::string& text) {
  try {
    return Schema::Parse(text);
  } catch (const Error&) {
    Schema bare;
    bare.name = text.substr(0, text.find_first_of(".("));
    return bare;
  }
}

// The type that an argument has once it is boxed, such as "int[]" for "SymInt[2]".
std::string BoxedType(const Schema::Argument& argument) {
  std::string type = argument.PlainType();
  const std::size_t end = std::min(type.find_first_of("[?"), type.size());
  for (const auto& [written, boxed] : {std::pair("SymInt", "int"),
                                       {"SymBool", "bool"},
                                       {"SymFloat", "float"},
                                       {"ScalarType", "int"},
                                       {"Layout", "int"},
                                       {"MemoryFormat", "int"}}) {
    if (type.compare(0, end, written) == 0) return boxed + type.substr(end);
  }
  return type;
}

Operator Declare(const std::string& text) {
  const Schema schema = ParseOrName(text);
  std::vector<std::string> types;
  std::vector<ExternalParameter> parameters;
  types.reserve(schema.arguments.size());
  parameters.reserve(schema.arguments.size());
  for (const Schema::Argument& argument : schema.arguments)
    parameters.push_back({argument.name, types.emplace_back(BoxedType(argument)), &DescribeInput});
  if (parameters.size() > kMaxInputs) parameters.clear();
  // PyTorch's dispatcher ends its events as C++ scopes are left.
  const Operator op = DeclareOperator(schema.name, schema.overload, parameters, /*nests=*/true);
  if (const profiler::FlopFormula formula = profiler::TorchFlopFormula(schema.name))
    profiler::SetFlopFormula(op, formula);
  return op;
}

[[gnu::noinline]] const EventName& LookUp(const FunctionSchema& schema) {
  Names& names = Names::Get();
  const std::scoped_lock lock(names.mutex);
  const EventName*& name = names.by_schema[&schema];
  if (name == nullptr) {
    std::ostringstream text;
    CallAt<std::ostream*(std::ostream&, const FunctionSchema&)>(layout.print_schema, text, schema);
    const EventName*& known = names.by_schema_and_text[{&schema, text.str()}];
    if (known == nullptr) {
      const Operator op = Declare(text.str());
      known = new EventName{op, std::nullopt, &schema, "", op.arg_count()};
    }
    name = known;
  }
  CacheEntry(schema).store(name, std::memory_order_release);
  return *name;
}

// The id in the name of an Inductor graph's range, such as 3 for "graph_3_inductor_wrapper_call".
std::optional<std::int64_t> InductorGraphId(std::string_view text) {
  constexpr std::string_view kPrefix = "graph_";
  std::int64_t id = 0;
  if (text.substr(0, kPrefix.size()) != kPrefix) return std::nullopt;
  std::from_chars(text.data() + kPrefix.size(), text.data() + text.size(), id);
  const std::string expected =
      std::string(kPrefix) + std::to_string(id) + "_" + std::string(kInductorGraphName);
  return text == expected ? std::optional(id) : std::nullopt;
}

[[gnu::noinline]] const EventName& LookUp(std::string_view text, std::size_t input_count,
                                          std::atomic<const EventName*>& cached) {
  Names& names = Names::Get();
  const std::scoped_lock lock(names.mutex);
  auto found = names.by_text.find(std::tie(text, input_count));
  if (found == names.by_text.end()) {
    if (names.by_text.size() == kMaxNames) return *kPlainScope;
    EventName name{std::nullopt, InductorGraphId(text), nullptr, std::string(text), input_count};
    name.is_mode_range = text == "PythonDispatchMode";
    if (!name.graph_id) {
      name.op = DeclareOperator(
          text, "", std::vector<ExternalParameter>(input_count, {"", "IValue", &DescribeInput}));
    }
    found = names.by_text
                .emplace(std::tuple(std::string(text), input_count), new EventName(std::move(name)))
                .first;
  }
  cached.store(found->second, std::memory_order_release);
  return *found->second;
}

[[gnu::noinline]] const EventName& NameWithoutSchema(const RecordFunction& function) {
  const std::string_view text = TextOf(function);
  if (IsUserScope(function) && !InductorGraphId(text)) return *kPlainScope;
  const std::size_t input_count = InputCountOf(function) <= kMaxInputs ? InputCountOf(function) : 0;
  std::atomic<const EventName*>& cached =
      CacheEntry(std::hash<std::string_view>()(text) + input_count);
  const EventName* const name = cached.load(std::memory_order_acquire);
  const bool is_hit = name != nullptr && name->schema == nullptr && name->text == text &&
                      name->input_count == input_count;
  return is_hit ? *name : LookUp(text, input_count, cached);
}

// It has the virtual functions of PyTorch's OpRegistrationListener, in the same order.
class CacheEvictor {
 public:
  CacheEvictor() = default;
  CacheEvictor(const CacheEvictor&) = delete;
  CacheEvictor& operator=(const CacheEvictor&) = delete;
  virtual ~CacheEvictor() = default;

  virtual void OnRegistered(const void* /*op*/) {}
  virtual void OnDeregistered(const void* /*op*/) {
    Names& names = Names::Get();
    const std::scoped_lock lock(names.mutex);
    for (const auto& [schema, name] : names.by_schema)
      CacheEntry(*schema).store(nullptr, std::memory_order_release);
    names.by_schema.clear();
  }
};

// Room for PyTorch's RegistrationHandleRAII.
struct Registration {
  std::function<void()> undo;
  std::array<void*, 12> spare;
};

}  // namespace

const EventName& NameOf(const RecordFunction& function) {
  const FunctionSchema* const schema = SchemaOf(function);
  if (schema == nullptr) return NameWithoutSchema(function);
  const EventName* const name = CacheEntry(*schema).load(std::memory_order_acquire);
  return name != nullptr && name->schema == schema ? *name : LookUp(*schema);
}

void WatchForUnloadedOperators() {
  // Never destroyed, since libraries deregister their operators at exit.
  [[maybe_unused]] static const auto* const kRegistration =
      new Registration(CallAt<Registration(void*, std::unique_ptr<CacheEvictor>)>(
          layout.add_listener, CallAt<void*()>(layout.dispatcher),
          std::make_unique<CacheEvictor>()));
}

}  // namespace keyway::pytorch
