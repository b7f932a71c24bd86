#include "keyway/profiler_plugin/torch/layout.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace keyway::pytorch {

Layout Layout::From(const std::map<std::string, std::uintptr_t>& numbers,
                    const std::vector<std::string>& dtypes) {
  Layout made{};
  made.thread = numbers.at("thread");
  made.scope = numbers.at("scope");
  made.subject = numbers.at("subject");
  made.has_schema = numbers.at("has_schema");
  made.sequence = numbers.at("sequence");
  made.inputs = numbers.at("inputs");
  made.input_count = numbers.at("input_count");
  made.forward_thread = numbers.at("forward_thread");
  made.user_scope = numbers.at("user_scope");
  made.scope_count = numbers.at("scope_count");
  made.add_callback = numbers.at("add_callback");
  made.remove_callback = numbers.at("remove_callback");
  made.print_schema = numbers.at("print_schema");
  made.dispatcher = numbers.at("dispatcher");
  made.add_listener = numbers.at("add_listener");
  made.has_inputs = !dtypes.empty();
  if (!made.has_inputs) return made;

  made.value_size = numbers.at("value_size");
  made.tag = numbers.at("tag");
  made.list_elements = numbers.at("list_elements");
  made.string_characters = numbers.at("string_characters");
  made.extents = numbers.at("extents");
  made.inline_extents = numbers.at("inline_extents");
  made.dtype = numbers.at("dtype");
  made.policy = numbers.at("policy");
  made.custom_strides = numbers.at("custom_strides");
  made.custom_sizes = numbers.at("custom_sizes");
  for (const auto& [name, kind] : {std::pair("None", Kind::kNone),
                                   {"Tensor", Kind::kTensor},
                                   {"float", Kind::kDouble},
                                   {"complex", Kind::kComplex},
                                   {"int", Kind::kInt},
                                   {"bool", Kind::kBool},
                                   {"str", Kind::kString},
                                   {"list", Kind::kList},
                                   {"device", Kind::kDevice}})
    made.kinds.at(numbers.at(std::string("tag_of_") + name)) = kind;
  // Never freed, since operators may run until the process is gone.
  static const auto* const kNames = new std::vector<std::string>(dtypes);
  made.dtypes.fill("unknown");
  std::copy_n(kNames->begin(), std::min(kNames->size(), made.dtypes.size()), made.dtypes.begin());
  return made;
}

Callback Layout::MakeCallback(std::size_t scopes, decltype(Callback::start) start,
                              decltype(Callback::end) end, bool needs_inputs) {
  Callback callback{start, end};
  callback.flags.at(scopes) = needs_inputs;
  std::fill_n(callback.flags.begin(), scopes, true);
  return callback;
}

}  // namespace keyway::pytorch
