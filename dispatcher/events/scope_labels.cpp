#include "keyway/dispatcher/events/scope_labels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/hash/hash.h"
#include "keyway/dispatcher/events/observation.h"

namespace keyway::internal {
namespace {

constexpr std::size_t kMaxLabels = 4096;
constexpr std::size_t kMaxLabelBytes = 128;
// At most half of the buckets are ever used, so a search always ends at an empty one.
constexpr std::size_t kBuckets = 2 * kMaxLabels;

struct InternedLabel {
  bool Is(const ScopeName& name) const {
    return name.text == std::string_view(given, given_size) && name.graph_id == label.graph_id &&
           name.is_graph == label.is_graph;
  }

  ScopeLabel label;
  const char* given;  // The part of `text` after a graph's prefix.
  std::size_t given_size;
  char text[kMaxLabelBytes];
};

// Only the pages in use ever take memory. A label's id is its index here, plus one.
std::array<InternedLabel, kMaxLabels> labels;
std::atomic<std::uint32_t> label_count{0};

// Open addressing. A label is stored with release once it is written, and loaded with acquire.
std::array<std::atomic<const InternedLabel*>, kBuckets> buckets;

// For each bucket, part of the hash of the last name that was looked for there and not found.
std::array<std::atomic<std::uint32_t>, kBuckets> last_missed;

// "graph_3_", or nothing for a plain scope.
class Prefix {
 public:
  explicit Prefix(const ScopeName& name) {
    if (!name.is_graph) return;
    constexpr std::string_view kWord = "graph_";
    char* end = std::copy(kWord.begin(), kWord.end(), text_.begin());
    end = std::to_chars(end, text_.end() - 1, name.graph_id).ptr;
    *end = '_';
    size_ = static_cast<std::size_t>(end + 1 - text_.data());
  }
  std::string_view view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 32> text_;
  std::size_t size_ = 0;
};

[[gnu::noinline]] const ScopeLabel* AddIfRepeated(const ScopeName& name, std::size_t hash,
                                                  std::atomic<const InternedLabel*>& bucket) {
  if (label_count.load(std::memory_order_relaxed) >= kMaxLabels) return nullptr;
  const auto mark = static_cast<std::uint32_t>(hash >> 32);
  std::atomic<std::uint32_t>& missed = last_missed[hash % kBuckets];
  if (missed.load(std::memory_order_relaxed) != mark) {
    missed.store(mark, std::memory_order_relaxed);
    return nullptr;
  }
  if (LabelBytes(name) > kMaxLabelBytes) return nullptr;
  const std::uint32_t index = label_count.fetch_add(1, std::memory_order_relaxed);
  if (index >= kMaxLabels) return nullptr;

  InternedLabel& added = labels[index];
  const ScopeLabel label = WriteLabel(name, &added.text[0]);
  added.label = label;
  added.given = label.name + label.size - name.text.size();
  added.given_size = name.text.size();
  // Pairs with the acquire in FindLabelById.
  __atomic_store_n(&added.label.id, index + 1, __ATOMIC_RELEASE);
  // If another thread has taken the bucket, the label still serves this one event.
  const InternedLabel* empty = nullptr;
  bucket.compare_exchange_strong(empty, &added, std::memory_order_release,
                                 std::memory_order_relaxed);
  return &added.label;
}

}  // namespace

const ScopeLabel* FindRepeatedLabel(const ScopeName& name) noexcept {
  const std::size_t hash = absl::HashOf(name.text, name.graph_id);
  for (std::size_t i = hash;; ++i) {
    const InternedLabel* const found = buckets[i % kBuckets].load(std::memory_order_acquire);
    if (found == nullptr) return AddIfRepeated(name, hash, buckets[i % kBuckets]);
    if (found->Is(name)) return &found->label;
  }
}

const ScopeLabel* FindLabelById(std::uint32_t id) noexcept {
  if (id == 0 || id > kMaxLabels) return nullptr;
  const ScopeLabel& label = labels[id - 1].label;
  return __atomic_load_n(&label.id, __ATOMIC_ACQUIRE) == id ? &label : nullptr;
}

std::size_t LabelBytes(const ScopeName& name) noexcept {
  return Prefix(name).view().size() + name.text.size() + 1;
}

ScopeLabel WriteLabel(const ScopeName& name, char* buffer) noexcept {
  const Prefix prefix(name);
  char* end = std::copy(prefix.view().begin(), prefix.view().end(), buffer);
  end = std::copy(name.text.begin(), name.text.end(), end);
  *end = '\0';
  return {buffer, static_cast<std::size_t>(end - buffer), name.graph_id, 0, name.is_graph};
}

}  // namespace keyway::internal
