// The exit hook is one function that runs as the process ends: at exit, or on SIGHUP, SIGINT or
// SIGTERM.
//
// The hook always runs on a helper thread. The thread that is ending the process may be in a signal
// handler that has interrupted malloc, and would deadlock with itself if it ran the hook.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_EXIT_HOOK_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_EXIT_HOOK_H_

namespace keyway::profiler::internal {

// Sets the hook, and installs a handler for each of those signals that still has its default
// action. After a signal has run the hook, the process dies by that signal. A second signal, more
// than a second after the first, ends the process at once. `hook` must not throw. Throws if no
// thread can be started.
void InstallExitHook(void (*hook)());

// Makes one of those signals run the hook before the handler that the program has installed for it.
// That handler must end the process.
void PutExitHookBefore(int signal) noexcept;

// Runs the hook if it has not run yet, waits for it, and restores the signals' earlier actions.
void RunExitHook() noexcept;

// Called in the child of a fork, so that the hook also runs when the child ends.
void ResetExitHookInChild() noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_EXIT_HOOK_H_
