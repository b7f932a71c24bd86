// A hash table for code that may be running inside malloc. Its keys are addresses or hashes.

#ifndef KEYWAY_SUPPORT_ADDRESS_TABLE_H_
#define KEYWAY_SUPPORT_ADDRESS_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "keyway/support/page_vector.h"

namespace keyway::support {

// A key must not be zero. The memory follows the most entries that there have been at once. It has
// the rules of a PageVector, and any change may move the entries.
template <class Value>
class AddressTable {
 public:
  std::size_t size() const { return size_; }

  Value* Find(std::uint64_t key) const {
    Slot* const slot = size_ != 0 ? &slots_[PlaceOf(key)] : nullptr;
    return slot != nullptr && slot->key != 0 ? &slot->value : nullptr;
  }

  // Adds or replaces an entry. Returns false if the system has no memory.
  bool Put(std::uint64_t key, const Value& value) {
    if (2 * size_ >= slots_.size() && !Grow()) return false;
    Slot& slot = slots_[PlaceOf(key)];
    size_ += slot.key == 0 ? 1 : 0;
    slot = {key, value};
    return true;
  }

  // Moves an entry out into `value`. Returns false if there is none.
  bool Take(std::uint64_t key, Value& value) {
    if (size_ == 0) return false;
    std::size_t hole = PlaceOf(key);
    if (slots_[hole].key == 0) return false;
    value = slots_[hole].value;
    --size_;
    // A search stops at an empty slot, so each entry that was placed past the hole moves back.
    for (std::size_t at = (hole + 1) & mask(); slots_[at].key != 0; at = (at + 1) & mask()) {
      if (((at - HomeOf(slots_[at].key)) & mask()) >= ((at - hole) & mask()))
        slots_[hole] = slots_[at], hole = at;
    }
    slots_[hole].key = 0;
    return true;
  }

  template <class Visit>
  void ForEach(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.key != 0) visit(slot.value);
    }
  }

  [[nodiscard]] bool CopyFrom(const AddressTable& other) {
    if (!slots_.CopyFrom(other.slots_)) return false;
    size_ = other.size_;
    return true;
  }

 private:
  struct Slot {
    std::uint64_t key;
    Value value;
  };

  std::size_t mask() const { return slots_.size() - 1; }
  // Addresses are aligned, so this takes the product's high bits, which depend on all of the key.
  std::size_t HomeOf(std::uint64_t key) const {
    return (key * 0x9e3779b97f4a7c15) >> __builtin_clzll(mask());
  }
  // The key's slot, or else the empty one in which it belongs.
  std::size_t PlaceOf(std::uint64_t key) const {
    std::size_t at = HomeOf(key);
    while (slots_[at].key != 0 && slots_[at].key != key) at = (at + 1) & mask();
    return at;
  }

  [[gnu::noinline]] bool Grow() {
    PageVector<Slot> other;
    if (!other.GrowTo(size_ == 0 ? 128 : 2 * slots_.size())) return false;
    std::swap(other, slots_);
    for (const Slot& slot : other) {
      if (slot.key != 0) slots_[PlaceOf(slot.key)] = slot;
    }
    return true;
  }

  PageVector<Slot> slots_;  // Their number is a power of two, and at most half are in use.
  std::size_t size_ = 0;
};

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_ADDRESS_TABLE_H_
