#include "keyway/profiler_plugin/analysis/frames.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace keyway::profiler::internal {

namespace {

// torch.profiler's name for the call of a module, which is followed by its class and a number.
constexpr std::string_view kKinetoModuleFrame = "nn.Module: ";

// torch.profiler cuts Python's search path off the start of a file's name. These are the packages,
// and the parts of Python's own library, that are usual in its stacks.
constexpr std::string_view kFrameworkNames[] = {
    "torch",         "keyway",       "triton",    "asyncio",      "collections",
    "concurrent",    "importlib",    "json",      "logging",      "multiprocessing",
    "contextlib.py", "copy.py",      "enum.py",   "functools.py", "inspect.py",
    "os.py",         "queue.py",     "random.py", "runpy.py",     "selectors.py",
    "subprocess.py", "threading.py", "typing.py", "warnings.py"};
constexpr std::string_view kLibraryNames[] = {
    "PIL",       "accelerate", "datasets",    "deepspeed", "diffusers",
    "lightning", "numpy",      "pandas",      "peft",      "pytorch_lightning",
    "timm",      "torchaudio", "torchvision", "tqdm",      "transformers",
    "vllm"};

std::string_view FirstPart(std::string_view path) {
  return path.substr(0, path.find_first_of("/\\"));
}

// A file's name, with its folder if the name alone says nothing.
std::string_view ShortFile(std::string_view file) {
  std::size_t slash = file.find_last_of("/\\");
  if (slash != file.npos && slash > 0 && absl::StartsWith(file.substr(slash + 1), "__"))
    slash = file.find_last_of("/\\", slash - 1);
  return file.substr(slash + 1);
}

}  // namespace

std::string_view FileOf(std::string_view frame) {
  const std::size_t close = frame.find("): ");
  const std::size_t open = close == frame.npos ? close : frame.rfind('(', close);
  return open == frame.npos || !absl::ascii_isdigit(frame[close - 1]) ? "" : frame.substr(0, open);
}

std::string_view FunctionOf(std::string_view frame) {
  return FileOf(frame).empty() ? "" : frame.substr(frame.find("): ") + 3);
}

Author AuthorOf(std::string_view frame) {
  std::string_view file = FileOf(frame);
  if (file.empty() || absl::StartsWith(file, "<frozen") ||
      absl::StartsWith(file, "<eval_with_key") || absl::StrContains(file, "torchinductor"))
    return Author::kFramework;
  const std::size_t packages = file.rfind("-packages");  // site-packages or dist-packages.
  const bool is_installed = packages != file.npos && packages + 10 < file.size();
  if (is_installed) file.remove_prefix(packages + 10);
  const auto is_among = [part = FirstPart(file)](const auto& names) {
    return std::find(std::begin(names), std::end(names), part) != std::end(names);
  };
  if (is_among(kFrameworkNames) || absl::StrContains(file, "/lib/python3") ||
      absl::StrContains(file, "/lib64/python3"))
    return Author::kFramework;
  return is_installed || is_among(kLibraryNames) ? Author::kLibrary : Author::kUser;
}

bool IsWorkersLoop(std::string_view frame) {
  return absl::EndsWith(frame, "): _worker_loop") &&
         absl::EndsWith(FileOf(frame), "data/_utils/worker.py");
}

std::string UsersLine(Stack stack) {
  for (const Author wanted : {Author::kUser, Author::kLibrary}) {
    for (const std::string_view frame : stack) {
      // A forked worker has its parent's frames further out.
      if (IsWorkersLoop(frame)) break;
      if (AuthorOf(frame) == wanted)
        return absl::StrCat(ShortFile(FileOf(frame)), frame.substr(FileOf(frame).size()));
    }
  }
  return "";
}

bool IsImporting(Stack stack) {
  const auto* const import = std::find_if(stack.begin(), stack.end(), [](std::string_view frame) {
    return absl::StartsWith(frame, "<frozen importlib");
  });
  if (import == stack.end()) return false;
  // torch.profiler's paths do not show what is installed, but a library seldom imports the user's
  // code.
  const auto is_users = [](std::string_view frame) { return AuthorOf(frame) == Author::kUser; };
  const auto is_a_librarys = [](std::string_view frame) {
    return AuthorOf(frame) == Author::kLibrary || FirstPart(FileOf(frame)) == "torch";
  };
  return std::none_of(stack.begin(), import, is_users) ||
         std::any_of(import, stack.end(), is_a_librarys);
}

bool IsCalledByUser(Stack stack) {
  for (const std::string_view frame : stack) {
    if (!FileOf(frame).empty() && !absl::EndsWith(FileOf(frame), "torch/_tensor.py"))
      return AuthorOf(frame) == Author::kUser;
  }
  return false;
}

std::string ModuleOf(Stack stack) {
  std::vector<std::string_view> names;
  for (std::string_view frame : stack) {
    if (absl::ConsumePrefix(&frame, kModuleFrame))
      return std::string(absl::StartsWith(frame, "(") ? "" : frame);
    if (absl::ConsumePrefix(&frame, kKinetoModuleFrame)) names.push_back(frame);
  }
  return absl::StrJoin(names.rbegin(), names.rend(), ".");
}

std::string FrameForGraph(std::string_view frame) {
  const std::string_view file = FileOf(frame);
  if (file.empty()) return std::string(frame);
  const std::string_view function = FunctionOf(frame);
  if (absl::StrContains(file, "runpy") || absl::StartsWith(file, "keyway/") ||
      absl::StrContains(file, "-packages/keyway/") ||
      (absl::EndsWith(file, "module.py") && absl::EndsWith(function, "_call_impl")))
    return "";
  const std::string_view line =
      frame.substr(file.size() + 1, frame.size() - file.size() - function.size() - 4);
  return absl::StrCat(function, " (", ShortFile(file), ":", line, ")");
}

}  // namespace keyway::profiler::internal
