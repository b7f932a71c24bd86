#ifndef KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HOST_STACKS_H_
#define KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HOST_STACKS_H_

#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_set>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/dispatcher/string_ref.h"
#include "keyway/profiler_plugin/recorder/records.h"
#include "keyway/support/hash_map.h"

namespace keyway::profiler::internal {

// The innermost frame that a start came with, or null.
inline const StackFrame* HostStackOf(const Start& start) {
  const std::string_view address = start.Detail(Tag::kHostStack);
  const StackFrame* frame = nullptr;
  if (!address.empty()) std::memcpy(static_cast<void*>(&frame), address.data(), address.size());
  return frame;
}

// Copies of the frames that a recording's events point to. A profile may be decoded at any time,
// and so can outlive the host's own.
class HostStacks {
 public:
  void Keep(const StackFrame* frame) {
    const StackFrame** link = nullptr;
    for (; frame != nullptr; frame = frame->caller) {
      const auto [known, is_new] = copies_.try_emplace(frame);
      if (is_new)
        known->second = &frames_.emplace_back(
            StackFrame{texts_.emplace(StringRef(frame->text).data()).first->c_str(), nullptr});
      if (link != nullptr) *link = known->second;
      if (!is_new) return;
      link = &known->second->caller;
    }
  }

  // `frame` must have been kept, and is not read.
  const StackFrame* CopyOf(const StackFrame* frame) const { return copies_.find(frame)->second; }

 private:
  support::HashMap<const StackFrame*, StackFrame*> copies_;
  std::deque<StackFrame> frames_;
  std::unordered_set<std::string> texts_;
};

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ASSEMBLE_HOST_STACKS_H_
