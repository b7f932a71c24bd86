// Reads PyTorch's objects without its headers, so that one build serves every version. No offset is
// written here: python/keyway/_torch_layout.py finds and proves them all before the adapter runs.

#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_LAYOUT_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_LAYOUT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace keyway::pytorch {

// These stand for PyTorch's types of the same names.
struct RecordFunction;
struct FunctionSchema;

// PyTorch holds one of these between an event's start and its end, and then deletes it.
struct ObserverContext {
  ObserverContext() = default;
  ObserverContext(const ObserverContext&) = delete;
  ObserverContext& operator=(const ObserverContext&) = delete;
  virtual ~ObserverContext() = default;
};

// A RecordFunctionCallback. It is passed by value, so there is room for it to grow.
struct Callback {
  std::unique_ptr<ObserverContext> (*start)(const RecordFunction&) = nullptr;
  void (*end)(const RecordFunction&, ObserverContext*) = nullptr;
  double probability = 1;
  std::array<bool, 104> flags = {};  // One for each kind of scope, then whether it needs inputs.
};

// Offsets in bytes, the values of enumerators, and the addresses of functions.
struct Layout {
  // Throws std::out_of_range if `numbers` lacks a field. Without `dtypes`, inputs cannot be read.
  static Layout From(const std::map<std::string, std::uintptr_t>& numbers,
                     const std::vector<std::string>& dtypes);

  // `scopes` is the number of kinds of scope.
  static Callback MakeCallback(std::size_t scopes, decltype(Callback::start) start,
                               decltype(Callback::end) end, bool needs_inputs);

  // Of a RecordFunction. Its subject is the address of a schema or of a name's characters.
  std::size_t thread, scope, subject, has_schema, sequence, inputs, input_count, forward_thread;
  std::size_t user_scope, scope_count;

  // Of an IValue, which begins with its payload.
  enum class Kind : unsigned char {
    kOther,
    kNone,
    kTensor,
    kDouble,
    kComplex,
    kInt,
    kBool,
    kString,
    kList,
    kDevice
  };
  std::size_t value_size, tag;
  std::array<Kind, 256> kinds;                   // By tag.
  std::size_t list_elements, string_characters;  // In what the payload points to.

  // Of a TensorImpl. Its extents are a count and then, if they fit, the sizes and the strides.
  // Otherwise the count is followed by their address.
  std::size_t extents, inline_extents, dtype, policy;
  std::uint64_t custom_strides, custom_sizes;  // Masks for the word at `policy`.
  std::array<std::string_view, 256> dtypes;    // Empty for that of an undefined tensor.
  bool has_inputs;

  std::uintptr_t add_callback, remove_callback, print_schema, dispatcher, add_listener;
};

// Set once, before the first hook.
[[gnu::visibility("hidden")]] inline Layout layout;

template <class T>
[[gnu::always_inline]] inline T Read(const void* object, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof(T));
  return value;
}

// Calls the function at `address`, which must have the type Function.
template <class Function, class... Args>
auto CallAt(std::uintptr_t address, Args&&... args) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Function*>(address)(std::forward<Args>(args)...);
}

// Null unless the event is an operator that came through PyTorch's dispatcher.
inline const FunctionSchema* SchemaOf(const RecordFunction& event) {
  return Read<bool>(&event, layout.has_schema) ? Read<const FunctionSchema*>(&event, layout.subject)
                                               : nullptr;
}
// Only for an event that has no schema.
inline std::string_view TextOf(const RecordFunction& event) {
  return Read<const char*>(&event, layout.subject);
}
inline bool IsUserScope(const RecordFunction& event) {
  return Read<std::uint8_t>(&event, layout.scope) == layout.user_scope;
}
inline std::size_t InputCountOf(const RecordFunction& event) {
  return Read<std::size_t>(&event, layout.input_count);
}

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_LAYOUT_H_
