#include "keyway/python/native/python_stacks.h"

#include <Python.h>
#include <pthread.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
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
constexpr std::size_t kMaxCallSites = 100'000;

constexpr StackFrame kNoFrames = {"", nullptr};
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

// One instruction in a code object, with its formatted text. Without the GIL no reference to the
// code object can be taken, so it may be freed and its address reused. A CallSite therefore keeps a
// copy of everything that its text was made from, and IsIn checks that copy against the live
// object.
struct CallSite {
  bool IsIn(const PyCodeObject& code) const {
    return text != nullptr && first_line == code.co_firstlineno &&
           function == StoredBytes(code.co_qualname) && file == StoredBytes(code.co_filename) &&
           line_table == LineTable(code);
  }

  const char* text = nullptr;
  int first_line = 0;
  std::string function;
  std::string file;
  std::string line_table;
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

// The tree of all the stacks that have been seen, in which stacks share their outer frames.
class StackTree {
 public:
  static StackTree& Get() {
    static StackTree* const kTree = new StackTree;
    return *kTree;
  }

  pytorch::HostStack Current(pytorch::HostStack enclosing) {
    const std::scoped_lock lock(mutex_);
    std::array<KeywayFrame, kMaxDepth> frames;
    if (is_stopped_ || KeywayReadFrames(frames.data(), 1) == 0) return {nullptr, &kNoFrames};
    // If the innermost frame is the one that called the enclosing operator, it is still waiting for
    // that operator to return, so the stack has not changed.
    if (frames[0].identity == enclosing.innermost_frame) return enclosing;

    Node* node = &root_;
    for (std::size_t i = KeywayReadFrames(frames.data(), kMaxDepth); i-- > 0;) {
      const KeywayFrame& frame = frames[i];
      if (frame.code_version == 0 || frame.code_version != node->last_code_version ||
          frame.offset != node->last_offset) {
        Node* const callee = FindCallee(node->frame, frame);
        if (callee == nullptr) return {frames[0].identity, &kTooManyFrames};
        node->last_callee = callee;
        node->last_code_version = frame.code_version;
        node->last_offset = frame.offset;
      }
      node = node->last_callee;
    }
    return {frames[0].identity, &node->frame};
  }

  void Stop() {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
  }

 private:
  StackTree() {
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().mutex_.unlock(); });
  }

  // Finds or adds the node for `frame` under `caller`. Returns null if the node would be new and
  // the tree is full.
  Node* FindCallee(const StackFrame& caller, const KeywayFrame& frame) {
    const bool is_full = frames_.size() >= kMaxFrames;
    if (sites_.size() == kMaxCallSites) sites_.clear();
    CallSite& site = sites_[{frame.code, frame.offset}];
    if (!site.IsIn(*frame.code)) {
      if (is_full) return nullptr;
      site = Describe(frame);
    }
    if (is_full && !frames_.contains({&caller, site.text})) return nullptr;
    return &frames_.try_emplace({&caller, site.text}, Node{{site.text, &caller}}).first->second;
  }

  CallSite Describe(const KeywayFrame& frame) {
    const PyCodeObject& code = *frame.code;
    const std::string line = std::to_string(PyCode_Addr2Line(frame.code, frame.offset));
    const std::string text =
        ToUtf8(code.co_filename) + "(" + line + "): " + ToUtf8(code.co_qualname);
    return {texts_.insert(text).first->c_str(), code.co_firstlineno,
            std::string(StoredBytes(code.co_qualname)), std::string(StoredBytes(code.co_filename)),
            std::string(LineTable(code))};
  }

  std::mutex mutex_;  // Guards the rest.
  bool is_stopped_ = false;
  std::unordered_map<std::pair<const PyCodeObject*, int>, CallSite, PairHash> sites_;
  // Profiles hold pointers into `texts_` and `frames_`, so their elements are never moved or
  // erased.
  std::unordered_set<std::string> texts_;
  std::unordered_map<std::pair<const StackFrame*, const char*>, Node, PairHash> frames_;
  Node root_{kNoFrames};
};

}  // namespace

pytorch::HostStack CurrentStack(pytorch::HostStack enclosing) {
  return StackTree::Get().Current(enclosing);
}

void StopReadingStacks() { StackTree::Get().Stop(); }

}  // namespace keyway::python
