#include "keyway/python/native/python_stacks.h"

#include <Python.h>
#include <pthread.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "keyway/dispatcher/callbacks.h"
#include "keyway/profiler_plugin/torch/adapter.h"
#include "keyway/python/native/interpreter_frames.h"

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

// CPython's own string conversions allocate Python memory, and so need the GIL. These helpers only
// read the objects.
std::string_view StoredBytes(PyObject* text) {
  return {static_cast<const char*>(PyUnicode_DATA(text)),
          static_cast<std::size_t>(PyUnicode_GET_LENGTH(text)) * PyUnicode_KIND(text)};
}
std::string ToUtf8(PyObject* text) {
  std::u32string characters;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i) {
    const Py_UCS4 character = PyUnicode_READ_CHAR(text, i);
    // A file name that is not UTF-8 holds surrogates.
    characters += Py_UNICODE_IS_SURROGATE(character) ? U'\uFFFD' : character;
  }
  return std::filesystem::path(characters).string();
}
std::string_view LineTable(const PyCodeObject& code) {
  return {PyBytes_AS_STRING(code.co_linetable),
          static_cast<std::size_t>(PyBytes_GET_SIZE(code.co_linetable))};
}

// The formatted texts of a code object's instructions. Without the GIL no reference to the object
// can be taken, so it may be freed and its address reused. A KnownCode therefore keeps a copy of
// everything that its texts were made from, and Is checks that copy against the live object.
struct KnownCode {
  static KnownCode Of(const KeywayFrame& frame) {
    const PyCodeObject& code = *frame.code;
    return {frame.code_version,
            code.co_firstlineno,
            std::string(StoredBytes(code.co_qualname)),
            std::string(StoredBytes(code.co_filename)),
            std::string(LineTable(code)),
            {}};
  }

  bool Is(const KeywayFrame& frame) const {
    if (frame.code_version != 0) return version == frame.code_version;
    const PyCodeObject& code = *frame.code;
    return first_line == code.co_firstlineno && function == StoredBytes(code.co_qualname) &&
           file == StoredBytes(code.co_filename) && line_table == LineTable(code);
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
  const StackFrame* Add(const KeywayFrame* frames, std::size_t count) {
    Node* node = count > kMaxDepth ? &deeper_root_ : &root_;
    for (std::size_t i = count > kMaxDepth ? kMaxDepth - 1 : count; i-- > 0;) {
      const KeywayFrame& frame = frames[i];
      if (frame.code_version == 0 || frame.code_version != node->last_code_version ||
          frame.offset != node->last_offset) {
        Node* const callee = FindCallee(node->frame, frame, kMaxFrames);
        if (callee == nullptr) return InnermostAlone(frames[0]);
        node->last_callee = callee;
        node->last_code_version = frame.code_version;
        node->last_offset = frame.offset;
      }
      node = node->last_callee;
    }
    return &node->frame;
  }

 private:
  const StackFrame* InnermostAlone(const KeywayFrame& frame) {
    const Node* const node = FindCallee(kTooManyFrames, frame, kMaxFrames + kSpareFrames);
    return node != nullptr ? &node->frame : &kTooManyFrames;
  }

  // Finds or adds the node for `frame` under `caller`. Returns null if the node would be new and
  // the tree has `limit` frames.
  Node* FindCallee(const StackFrame& caller, const KeywayFrame& frame, std::size_t limit) {
    const bool is_full = frames_.size() >= limit;
    if (codes_.size() == kMaxCodeObjects) codes_.clear();
    KnownCode& code = codes_[frame.code];
    if (!code.Is(frame)) code = KnownCode::Of(frame);
    const char*& text = code.texts[frame.offset];
    if (text == nullptr && !is_full) text = Describe(frame);
    if (is_full && !frames_.contains({&caller, text})) return nullptr;
    return &frames_.try_emplace({&caller, text}, Node{{text, &caller}}).first->second;
  }

  const char* Describe(const KeywayFrame& frame) {
    const PyCodeObject& code = *frame.code;
    const std::string line = std::to_string(PyCode_Addr2Line(frame.code, frame.offset));
    return texts_.insert(ToUtf8(code.co_filename) + "(" + line + "): " + ToUtf8(code.co_qualname))
        .first->c_str();
  }

  std::unordered_map<const PyCodeObject*, KnownCode> codes_;
  std::unordered_set<std::string> texts_;
  std::unordered_map<std::pair<const StackFrame*, const char*>, Node, PairHash> frames_;
  Node root_{kNoFrames};
  Node deeper_root_{kDeeperFrames};
};

// The process's stacks.
class Stacks {
 public:
  static Stacks& Get() {
    static Stacks* const kStacks = new Stacks;
    return *kStacks;
  }

  pytorch::HostStack Current(pytorch::HostStack enclosing) {
    const std::scoped_lock lock(mutex_);
    std::array<KeywayFrame, kMaxDepth + 1> frames;
    if (is_stopped_ || KeywayReadFrames(frames.data(), 1) == 0) return {nullptr, &kNoFrames};
    // If the innermost frame is the one that called the enclosing operator, it is still waiting for
    // that operator to return, so the stack has not changed.
    if (frames[0].identity == enclosing.innermost_frame && enclosing.generation == generation_)
      return enclosing;
    const std::size_t count = KeywayReadFrames(frames.data(), frames.size());
    return {frames[0].identity, tree_->Add(frames.data(), count), generation_};
  }

  void Restart() {
    const std::scoped_lock lock(mutex_);
    if (tree_->size() < kMaxFrames / 10) return;
    // A session that has just stopped on another thread may still be reading the current tree, so
    // that one is kept until the next has filled up in its turn.
    previous_tree_ = std::exchange(tree_, std::make_unique<StackTree>());
    ++generation_;
  }

  void Stop() {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
  }

 private:
  Stacks() {
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().mutex_.unlock(); });
  }

  std::mutex mutex_;  // Guards the rest.
  bool is_stopped_ = false;
  std::uint64_t generation_ = 0;
  std::unique_ptr<StackTree> tree_ = std::make_unique<StackTree>();
  std::unique_ptr<StackTree> previous_tree_;
};

}  // namespace

pytorch::HostStack CurrentStack(pytorch::HostStack enclosing) {
  return Stacks::Get().Current(enclosing);
}

void RestartStacks() { Stacks::Get().Restart(); }

void StopReadingStacks() { Stacks::Get().Stop(); }

}  // namespace keyway::python
