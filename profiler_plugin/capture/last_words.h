// Runs one function as the process ends: at exit, and on SIGINT or SIGTERM.
//
// It runs on a helper thread in both cases. The thread that is ending the process may be in a
// signal handler, which may have interrupted malloc, and could then deadlock with itself.

#ifndef KEYWAY_PROFILER_PLUGIN_CAPTURE_LAST_WORDS_H_
#define KEYWAY_PROFILER_PLUGIN_CAPTURE_LAST_WORDS_H_

namespace keyway::profiler::internal {

// Takes over each of the two signals that has its default action. After `say` has run, the process
// dies by that signal, and a second one more than a second later ends it at once. `say` must not
// throw. Throws if no thread can be started.
void ArrangeLastWords(void (*say)());

// Has the function run, if it has not yet, and gives the signals back.
void SayLastWords() noexcept;

// For the child of a fork, which then has last words of its own.
void ResetLastWordsInChild() noexcept;

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_CAPTURE_LAST_WORDS_H_
