#include "keyway/python/native/stack_sampler.h"

#include <Python.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "keyway/profiler_plugin/launcher.h"
#include "keyway/profiler_plugin/torch/layout.h"
#include "keyway/python/native/interpreter_frames.h"
#include "keyway/python/native/module_names.h"

namespace keyway::python {
namespace {

using pytorch::Read;

// Each thread's state. Of two threads that share a place, the later has it.
struct KnownThread {
  std::atomic<std::int64_t> id;
  std::atomic<const char*> state;
};
std::array<KnownThread, 16384> known_threads;
std::atomic<const char*> latest_state{nullptr};

KnownThread& PlaceOf(std::int64_t thread_id) {
  return known_threads[thread_id == getpid() ? 0 : 1 + (thread_id % (known_threads.size() - 1))];
}

void Note(std::int64_t thread_id, const char* state) {
  KnownThread& thread = PlaceOf(thread_id);
  thread.state = state;
  thread.id = thread_id;
}

bool Copy(const void* from, void* to, std::size_t size) {
  const iovec local{to, size};
  const iovec remote{const_cast<void*>(from), size};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

// Empty if they cannot be read, or are too many to be what they were taken for.
std::string CopyOf(std::string_view bytes) {
  std::string copy(bytes.size() <= 1 << 20 ? bytes.size() : 0, '\0');
  return Copy(bytes.data(), copy.data(), copy.size()) ? copy : "";
}

// A copy of what a code object's frames are described from.
class CopiedCode {
 public:
  // Whether there is a code object at the address. If it is the one that was there before, this
  // keeps its texts.
  bool Refresh(const char* code) {
    const FrameLayout& at = frame_layout;
    const std::string header = CopyOf({code, at.bytecode});
    if (header.empty() || Read<std::uintptr_t>(header.data(), at.type) != at.code_type)
      return false;
    const std::array<std::size_t, 4> identity = {
        Read<std::size_t>(header.data(), at.function), Read<std::size_t>(header.data(), at.file),
        Read<std::size_t>(header.data(), at.line_table),
        at.version != 0 ? Read<std::uint32_t>(header.data(), at.version) : 0};
    if (std::exchange(identity_, identity) == identity) return true;
    texts_.clear();
    source_.first_line = Read<int>(header.data(), at.first_line);
    source_.function = CopyText(Read<const char*>(header.data(), at.function), function_);
    source_.file = CopyText(Read<const char*>(header.data(), at.file), file_);
    const char* const table = Read<const char*>(header.data(), at.line_table);
    std::size_t size = 0;
    Copy(table + at.text_length, &size, sizeof(size));
    source_.line_table = line_table_ = CopyOf({table + at.bytes_data, size});
    return true;
  }

  std::string_view Describe(int offset) {
    std::string& text = texts_[offset];
    if (text.empty()) text = source_.Describe(offset);
    return text;
  }

  std::uint64_t refreshed_at = 0;  // The number of the sample, or zero.

 private:
  static CodeSource::Text CopyText(const char* string, std::string& copy) {
    const std::string header = CopyOf({string, frame_layout.text_state + 1});
    const CodeSource::Text text =
        header.empty() ? CodeSource::Text{"?", 1} : CodeSource::Text::Of(header.data(), string);
    return {copy = CopyOf(text.bytes), text.width};
  }

  std::array<std::size_t, 4> identity_{};
  CodeSource source_{};  // It points into the next three.
  std::string function_;
  std::string file_;
  std::string line_table_;
  std::unordered_map<int, std::string> texts_;  // By the instruction's offset.
};

class Sampler final : public profiler::StackSampler {
 public:
  std::vector<std::string_view> Read(std::int64_t thread_id) override {
    ++samples_;
    if (codes_.size() > 20'000) codes_.clear();
    std::vector<std::string_view> stack;
    for (const Frame& frame : CopyFrames(thread_id)) {
      CopiedCode& code = codes_[frame.code];
      // Code is seldom freed, and looking at each object in each sample would double the cost.
      if (code.refreshed_at == 0 || samples_ - code.refreshed_at > 32) {
        if (!code.Refresh(static_cast<const char*>(frame.code))) break;
        code.refreshed_at = samples_;
      }
      if (const char* const text = frame.module != nullptr ? FrameOfModule(frame.module) : nullptr)
        stack.emplace_back(text);
      stack.push_back(code.Describe(frame.offset));
    }
    return stack;
  }

  std::vector<std::int64_t> ListThreads() override {
    std::vector<std::int64_t> ids;
    if (frame_layout.thread_id == 0) {
      for (const KnownThread& each : known_threads) {
        if (each.id != 0) ids.push_back(each.id);
      }
      return ids;
    }
    // Each state begins with the addresses of the one before it and the one after it.
    const char* const first =
        PlaceOf(getpid()).state != nullptr ? PlaceOf(getpid()).state : latest_state;
    for (const std::size_t way : {0, 1}) {
      const char* from = nullptr;
      for (const char* state = first; state != nullptr && ids.size() < 4096;) {
        std::array<const char*, 2> links{};
        std::int64_t id = 0;
        if (!Copy(state, static_cast<void*>(links.data()), sizeof(links)) ||
            (from != nullptr && links[1 - way] != from) ||
            !Copy(state + frame_layout.thread_id, &id, sizeof(id)))
          break;
        // On Python 3.11, a thread that has not yet started has the id of the one that made it.
        if (id > 0 && std::find(ids.begin(), ids.end(), id) == ids.end())
          Note(ids.emplace_back(id), state);
        from = std::exchange(state, links[way]);
      }
    }
    return ids;
  }

  std::string WhyBlind() override {
    return CopyOf("?").empty() ? "This system does not let a process read its own stacks "
                                 "(process_vm_readv), so no line is known."
                               : "";
  }

 private:
  static std::vector<Frame> CopyFrames(std::int64_t thread_id) {
    const FrameLayout& at = frame_layout;
    const KnownThread& thread = PlaceOf(thread_id);
    const char* next = thread.id == thread_id ? thread.state.load() : nullptr;
    const auto follow = [&next](std::size_t offset) {
      return next != nullptr && Copy(next + offset, static_cast<void*>(&next), sizeof(next));
    };
    if ((at.frame_holder != 0 && !follow(at.frame_holder)) || !follow(at.current_frame)) return {};

    // A thread's frames mostly lie side by side, outermost first, so one copy serves many.
    std::vector<Frame> frames;
    std::array<char, 4096> page;
    const char* page_start = nullptr;
    const std::size_t size = at.first_local + sizeof(void*);
    for (int left = 1000; next != nullptr && left > 0 && frames.size() < 256; --left) {
      std::array<char, 128> alone;
      const std::size_t place = reinterpret_cast<std::uintptr_t>(next) % page.size();
      const char* bytes = page.data() + place;
      if (next - place != page_start || place + size > page.size()) {
        if (!Copy(next, alone.data(), size)) break;
        bytes = alone.data();
      }
      Frame frame{};
      // The interpreter's own frames are on the C stack, away from the rest.
      if (DecodeFrame(bytes, frame)) {
        if (frame.offset < -2 || frame.offset > 1 << 24) break;
        frames.push_back(frame);
        if (next - place != page_start)
          page_start = Copy(next - place, page.data(), page.size()) ? next - place : nullptr;
      }
      next = pytorch::Read<const char*>(bytes, at.previous);
    }
    return frames;
  }

  std::uint64_t samples_ = 0;
  std::unordered_map<const void*, CopiedCode> codes_;
};

}  // namespace

void NoteThisThread() {
  // The thread that forks has a new id in the child.
  [[maybe_unused]] static const int kOnce = pthread_atfork(nullptr, nullptr, &NoteThisThread);
  if (const void* const state = PyGILState_GetThisThreadState())
    Note(syscall(SYS_gettid), latest_state = static_cast<const char*>(state));
}

std::unique_ptr<profiler::StackSampler> MakeStackSampler() { return std::make_unique<Sampler>(); }

}  // namespace keyway::python
