#include "keyway/python/native/python_stacks.h"

#include <Python.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/torch/adapter.h"
#include "keyway/python/native/interpreter_frames.h"
#include "keyway/python/native/module_names.h"

namespace keyway::python {
namespace {

constexpr std::size_t kMaxDepth = 256;
constexpr std::size_t kMaxFrames = 1'000'000;
// Past kMaxFrames, this many more are kept for the innermost frames of new stacks.
constexpr std::size_t kSpareFrames = 100'000;
constexpr std::size_t kMaxCodeObjects = 100'000;

constexpr StackFrame kNoFrames = {"", nullptr};
constexpr StackFrame kDeeperFrames = {"...", nullptr};
constexpr StackFrame kTooManyFrames = {"(too many different stacks)", nullptr};

// The formatted texts of a code object's instructions. Without the GIL no reference to the object
// can be taken, so it may be freed and its address reused. A KnownCode therefore keeps a copy of
// everything that its texts were made from, and Is checks that copy against the live object.
struct KnownCode {
  static KnownCode Of(const Frame& frame) {
    const CodeSource code = CodeSource::Of(frame.code);
    return {frame.code_version,
            code.first_line,
            std::string(code.function.bytes),
            std::string(code.file.bytes),
            std::string(code.line_table),
            {}};
  }

  bool Is(const Frame& frame) const {
    if (frame.code_version != 0) return version == frame.code_version;
    const CodeSource code = CodeSource::Of(frame.code);
    return first_line == code.first_line && function == code.function.bytes &&
           file == code.file.bytes && line_table == code.line_table;
  }

  std::uint32_t version = 0;
  int first_line = 0;
  std::string function;
  std::string file;
  std::string line_table;
  std::unordered_map<int, const char*> texts;  // By the instruction's offset.
};

// A frame in the tree of stacks.
struct Node {
  StackFrame frame;
  // A one-entry cache of the latest callee, keyed by its code version and offset. Consecutive
  // stacks share most of their frames, so this saves most hash lookups.
  Node* last_callee = nullptr;
  std::uint32_t last_code_version = 0;
  int last_offset = 0;
};

struct PairHash {
  template <class A, class B>
  std::size_t operator()(const std::pair<A, B>& pair) const noexcept {
    return (std::hash<A>()(pair.first) * 31) + std::hash<B>()(pair.second);
  }
};

// A tree of stacks, in which stacks share their outer frames. Recordings hold pointers into it
// until their profiles have been built, so its frames and texts are never moved or erased.
class StackTree {
 public:
  std::size_t size() const { return frames_.size(); }

  // `frames` is innermost first, and has one more than kMaxDepth if the stack is deeper than that.
  const StackFrame* Add(const Frame* frames, std::size_t count, bool has_modules) {
    Node* node = count > kMaxDepth ? &deeper_root_ : &root_;
    for (std::size_t i = count > kMaxDepth ? kMaxDepth - 1 : count; i-- > 0;) {
      const Frame& frame = frames[i];
      if (frame.code_version == 0 || frame.code_version != node->last_code_version ||
          frame.offset != node->last_offset) {
        Node* const callee = FindCallee(node->frame, frame, kMaxFrames);
        if (callee == nullptr) return InnermostAlone(frames[0]);
        node->last_callee = callee;
        node->last_code_version = frame.code_version;
        node->last_offset = frame.offset;
      }
      node = node->last_callee;
      if (const char* const text =
              frame.module != nullptr && has_modules ? FrameOfModule(frame.module) : nullptr)
        node = &frames_.try_emplace({&node->frame, text}, Node{{text, &node->frame}}).first->second;
    }
    return &node->frame;
  }

 private:
  const StackFrame* InnermostAlone(const Frame& frame) {
    const Node* const node = FindCallee(kTooManyFrames, frame, kMaxFrames + kSpareFrames);
    return node != nullptr ? &node->frame : &kTooManyFrames;
  }

  // Finds or adds the node for `frame` under `caller`. Returns null if the node would be new and
  // the tree has `limit` frames.
  Node* FindCallee(const StackFrame& caller, const Frame& frame, std::size_t limit) {
    const bool is_full = frames_.size() >= limit;
    if (codes_.size() == kMaxCodeObjects) codes_.clear();
    KnownCode& code = codes_[frame.code];
    if (!code.Is(frame)) code = KnownCode::Of(frame);
    const char*& text = code.texts[frame.offset];
    if (text == nullptr && !is_full) text = Describe(frame);
    if (is_full && frames_.count({&caller, text}) == 0) return nullptr;
    return &frames_.try_emplace({&caller, text}, Node{{text, &caller}}).first->second;
  }

  const char* Describe(const Frame& frame) {
    return texts_.insert(CodeSource::Of(frame.code).Describe(frame.offset)).first->c_str();
  }

  std::unordered_map<const void*, KnownCode> codes_;
  std::unordered_set<std::string> texts_;
  std::unordered_map<std::pair<const StackFrame*, const char*>, Node, PairHash> frames_;
  Node root_{kNoFrames};
  Node deeper_root_{kDeeperFrames};
};

std::atomic<bool> are_frames_readable{false};  // It changes only under the mutex of Stacks.

std::string_view AsciiOf(CodeSource::Text text, std::array<char, 256>& room) {
  const std::size_t length = text.bytes.size() / text.width;
  const std::size_t shown = std::min(length, room.size());  // The end of a path says the most.
  for (std::size_t i = 0; i < shown; ++i) {
    char32_t character = 0;
    std::memcpy(&character, &text.bytes[(length - shown + i) * text.width], text.width);
    room[i] = character < 128 ? static_cast<char>(character) : '?';
  }
  return {room.data(), shown};
}

// The process's stacks.
class Stacks {
 public:
  static Stacks& Get() {
    static Stacks* const kStacks = new Stacks;
    return *kStacks;
  }

  pytorch::HostStack Current(pytorch::HostStack enclosing) {
    const std::scoped_lock lock(mutex_);
    std::array<Frame, kMaxDepth + 1> frames;
    if (!are_frames_readable || ReadFrames(frames.data(), 1) == 0) return {nullptr, &kNoFrames};
    if (may_restart_.load(std::memory_order_relaxed) && may_restart_.exchange(false) &&
        tree_->size() >= kMaxFrames / 10) {
      // A session that has just stopped on another thread may still be reading the current tree, so
      // that one is kept until the next has filled up in its turn.
      previous_tree_ = std::exchange(tree_, std::make_unique<StackTree>());
      ++generation_;
    }
    // If the innermost frame is the one that called the enclosing operator, it is still waiting for
    // that operator to return, so the stack has not changed.
    if (frames[0].identity == enclosing.innermost_frame && enclosing.generation == generation_)
      return enclosing;
    const std::size_t count = ReadFrames(frames.data(), frames.size());
    return {frames[0].identity, tree_->Add(frames.data(), count, has_modules_), generation_};
  }

  // It takes no lock. The caller holds one of keyway's own, which a fork takes after this one.
  void Restart() { may_restart_ = !is_kept_; }
  void Keep() { is_kept_ = true, may_restart_ = false; }

  void SetModules(bool has_modules) {
    const std::scoped_lock lock(mutex_);
    has_modules_ = has_modules;
  }

  void SetReadable(bool is_readable) {
    const std::scoped_lock lock(mutex_);
    are_frames_readable = is_readable;
  }

 private:
  Stacks() {
    // The lock of the modules' names is taken inside this one, so its fork handlers must be added
    // first.
    FrameOfModule(nullptr);
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().mutex_.unlock(); });
  }

  std::atomic<bool> may_restart_{false};
  std::atomic<bool> is_kept_{false};
  std::mutex mutex_;  // Guards the rest.
  bool has_modules_ = false;
  std::uint64_t generation_ = 0;
  std::unique_ptr<StackTree> tree_ = std::make_unique<StackTree>();
  std::unique_ptr<StackTree> previous_tree_;
};

}  // namespace

pytorch::HostStack CurrentStack(pytorch::HostStack enclosing) {
  return Stacks::Get().Current(enclosing);
}

void PrintCurrentStack(profiler::PrintFrame print) {
  // A signal's stack is small, and only one thread reports at a time.
  static std::array<Frame, 100> frames;
  static std::array<char, 256> file;
  static std::array<char, 256> function;
  const std::size_t count = are_frames_readable ? ReadFrames(frames.data(), frames.size()) : 0;
  for (std::size_t i = 0; i < count; ++i) {
    const CodeSource code = CodeSource::Of(frames[i].code);
    print(AsciiOf(code.file, file), code.LineOf(frames[i].offset),
          AsciiOf(code.function, function));
  }
}

const void* CurrentOptimizer() {
  std::array<Frame, 8> frames;
  const std::size_t count = are_frames_readable ? ReadFrames(frames.data(), frames.size()) : 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (reinterpret_cast<std::uintptr_t>(frames[i].code) != optimizer_step_code) continue;
    // The frame keeps the tuple alive, and a tuple never changes, so this needs no GIL.
    auto* const arguments = static_cast<PyObject*>(FirstLocalOf(frames[i].identity));
    if (arguments != nullptr && PyTuple_CheckExact(arguments) != 0 && PyTuple_Size(arguments) > 0)
      return PyTuple_GetItem(arguments, 0);
  }
  return nullptr;
}

void RestartStacks() { Stacks::Get().Restart(); }

void KeepStacksForGood() { Stacks::Get().Keep(); }

void SetModulesInStacks(bool has_modules) { Stacks::Get().SetModules(has_modules); }

void SetStacksReadable(bool is_readable) { Stacks::Get().SetReadable(is_readable); }

}  // namespace keyway::python
