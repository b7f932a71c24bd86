// Turns a dispatch that would recurse until the stack overflows into an Error.

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/core/entry.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/key_set.h"
#include "keyway/dispatcher/keys/strings.h"
#include "keyway/support/concat.h"
#include "keyway/support/text.h"

namespace keyway::internal {
namespace {

// A correct call redispatches at most 64 times, once for each key. A traced debug build counts each
// of those twice.
constexpr int kMaxRedispatchesInARow = 200;
// Below this depth the stack is not checked, because finding its bounds costs a system call.
constexpr int kShallowDepth = 16;
// Two redispatches count as consecutive only if their stack frames are this close. A more distant
// frame may belong to another fiber, which has yielded.
constexpr std::uintptr_t kLargestFrameGap = std::uintptr_t{8} << 10;
constexpr std::size_t kStackReserve = std::size_t{256} << 10;

struct Nesting {
  int depth;
  int redispatches;        // Consecutive redispatches since the innermost call.
  std::uintptr_t address;  // The stack address of the innermost NestingCheck.
  std::uintptr_t stack_bottom;
  std::size_t reserve;
};
__thread Nesting nesting;

// False on a fiber, whose stack is elsewhere and of unknown size.
bool StackIsNearlyFull() {
  if (nesting.stack_bottom == 0) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    void* bottom = nullptr;
    std::size_t size = 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    nesting.stack_bottom = reinterpret_cast<std::uintptr_t>(bottom);
    nesting.reserve = std::min(kStackReserve, size / 4);
  }
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return here - nesting.stack_bottom < nesting.reserve;
}

[[noreturn, gnu::cold, gnu::noinline]] void FailEndless(const Handle& handle, KeySet keys,
                                                        bool only_redispatches) {
  const DispatchTable* const table = handle.Table();
  const bool bound = table != &kUnboundTable;
  const std::string name =
      support::Printable(bound ? std::string_view(Entry::Of(table).full_name) : handle.schema);
  const std::string key = Show((bound ? table->WithoutFallthroughs(keys) : keys).Highest());
  if (only_redispatches) {
    throw Error(support::Concat("keyway: endless redispatch of ", name, " at key ", key,
                                ". A kernel must redispatch with keys.Below(its own key)."));
  }
  throw Error(support::Concat("keyway: endless redispatch or recursion: ", name, " at key ", key,
                              " has nearly used up the stack. A layer's kernel that calls its "
                              "operator again must exclude its own key, or use Redispatch."));
}

}  // namespace

NestingCheck::NestingCheck(const Handle& handle, Entrance entrance, KeySet keys)
    : outer_depth_(nesting.depth),
      outer_redispatches_(nesting.redispatches),
      outer_address_(nesting.address) {
  const auto address = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const bool continues_run =
      entrance == Entrance::kRedispatch && outer_address_ - address < kLargestFrameGap;
  const int redispatches = continues_run ? outer_redispatches_ + 1 : 0;
  if (redispatches > kMaxRedispatchesInARow ||
      (outer_depth_ >= kShallowDepth && StackIsNearlyFull())) {
    FailEndless(handle, keys, redispatches >= kShallowDepth / 2);
  }
  ++nesting.depth;
  nesting.address = address;
  nesting.redispatches = redispatches;
}

NestingCheck::~NestingCheck() {
  nesting.depth = outer_depth_;
  nesting.address = outer_address_;
  nesting.redispatches = outer_redispatches_;
}

}  // namespace keyway::internal
