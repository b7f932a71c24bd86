// The dispatch trace from code: which kernel ran, and why. It works in every build, and
// KEYWAY_SHOW_DISPATCH_TRACE switches it on without any code. See docs/debugging.md.

#ifndef KEYWAY_DISPATCHER_DISPATCH_TRACE_H_
#define KEYWAY_DISPATCHER_DISPATCH_TRACE_H_

#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "keyway/dispatcher/core/call.h"
#include "keyway/dispatcher/op.h"
#include "keyway/dispatcher/operator.h"

namespace keyway {
namespace internal {

struct Tracer;
std::string ExplainBoxed(Operator op, void** arguments, const Signature& signature);

template <class T>
struct NotDeduced {
  using Type = T;
};

}  // namespace internal

// Traces the calls of every thread for as long as it lives, beside any other trace.
//
//   std::string log;
//   keyway::ScopedDispatchTrace trace("2,op=nn::*", [&](std::string_view text) { log += text; });
//
// `options` are those of the environment variable; bad ones throw. Without a sink the text goes to
// stderr or to the `file=` option. A sink gets all the lines of one dispatch at a time, under a
// lock, and never after the destructor has returned. It may call operators, which are not traced,
// but must not start or end a trace, or wait for a thread that calls them. What it throws is
// ignored.
//
// Starting the first trace and ending the last rewrite every operator's table.
class [[nodiscard]] ScopedDispatchTrace {
 public:
  using Sink = std::function<void(std::string_view text)>;

  explicit ScopedDispatchTrace(std::string_view options = "1", Sink sink = nullptr);
  ScopedDispatchTrace(const ScopedDispatchTrace&) = delete;
  ScopedDispatchTrace& operator=(const ScopedDispatchTrace&) = delete;
  ~ScopedDispatchTrace();

 private:
  internal::Tracer* tracer_ = nullptr;
};

// What a level 2 trace would print for `op(args...)` on this thread, now. It runs no kernel and no
// callback, and consumes nothing. Safe on any thread.
template <class R, class... Args>
std::string Explain(const Op<R(Args...)>& op,
                    const typename internal::NotDeduced<internal::Bare<Args>>::Type&... args) {
  void* arguments[] = {internal::AddressOf(args)..., nullptr};
  return internal::ExplainBoxed(op, &arguments[0], internal::kSignature<R, Args...>);
}

}  // namespace keyway

#endif  // KEYWAY_DISPATCHER_DISPATCH_TRACE_H_
