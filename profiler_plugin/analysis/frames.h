// What Python frames such as "model.py(12): Block.forward" say of whose code is running. A stack
// has its innermost frame first.

#ifndef KEYWAY_PROFILER_PLUGIN_ANALYSIS_FRAMES_H_
#define KEYWAY_PROFILER_PLUGIN_ANALYSIS_FRAMES_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace keyway::profiler::internal {

using Stack = absl::Span<const std::string_view>;

// A frame of this form stands for the call of a module. Its path follows, or for the outermost
// module its class in parentheses.
inline constexpr std::string_view kModuleFrame = "module: ";

// Both are empty for a frame that is not of Python source.
std::string_view FileOf(std::string_view frame);
std::string_view FunctionOf(std::string_view frame);

enum class Author : unsigned char {
  kUser,
  kLibrary,    // An installed package.
  kFramework,  // PyTorch, Python's own library, keyway, and code that they generate.
};
Author AuthorOf(std::string_view frame);

// Whether this is the outermost frame of a DataLoader's worker.
bool IsWorkersLoop(std::string_view frame);

// The innermost of the user's frames, or else of a library's, with its file's name and no folder.
// Empty if there is neither.
std::string UsersLine(Stack stack);

// Whether a module is being imported. The user's own code does not count, even if an import runs
// it.
bool IsImporting(Stack stack);

// Whether the user's own code made the call, or only a method of a tensor is in between.
bool IsCalledByUser(Stack stack);

// The path of the innermost module, such as "encoder.layers.0". Empty for the outermost, or for
// none.
std::string ModuleOf(Stack stack);

// A frame as a flame graph shows it, such as "Block.forward (model.py:12)". Empty for one that only
// runs the program or passes a module's call on. Any other text is returned as it is.
std::string FrameForGraph(std::string_view frame);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_ANALYSIS_FRAMES_H_
