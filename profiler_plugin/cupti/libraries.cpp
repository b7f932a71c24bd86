#include "keyway/profiler_plugin/cupti/libraries.h"

#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"

namespace keyway::cupti {
namespace {

template <class Function>
bool FindIfThere(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

template <class Function>
void Find(void* library, const char* name, Function& function) {
  if (!FindIfThere(library, name, function))
    throw Error(absl::StrCat(name, " is missing. Use CUDA 12 or later."));
}

std::vector<std::filesystem::path> LoadedLibraries() {
  // Unlike dl_iterate_phdr, reading this file holds none of the loader's locks while allocating.
  std::vector<std::filesystem::path> paths;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (const std::size_t root = line.find('/'); root != std::string::npos)
      paths.emplace_back(line.substr(root));
  }
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

// The major version of the CUDA that the program uses, or is about to. PyTorch may not be loaded
// yet, but its package says which one it was built for.
int ProgramsCuda(const std::vector<std::filesystem::path>& libraries) {
  const auto major_after = [](std::string_view text, std::string_view start) {
    const std::size_t at = text.find(start);
    int major = 0;
    return at != text.npos && absl::SimpleAtoi(text.substr(at + start.size(), 2), &major) ? major
                                                                                          : 0;
  };
  for (const std::filesystem::path& library : libraries) {
    const std::string file = library.filename();
    if (absl::StartsWith(file, "libcudart") && major_after(file, ".so.") != 0)
      return major_after(file, ".so.");
  }
  for (const std::filesystem::path& library : libraries) {
    if (!absl::StartsWith(library.filename().native(), "libkeyway.so")) continue;
    std::ifstream version(library.parent_path() / "../torch/version.py");
    for (std::string line; std::getline(version, line);) {
      if (absl::StartsWith(line, "cuda") && major_after(line, "= '") != 0)
        return major_after(line, "= '");
    }
  }
  return CUDA_VERSION / 1000;
}

// The paths and names to try with dlopen, in order of preference.
std::vector<std::string> Candidates() {
  const char* const chosen = secure_getenv("KEYWAY_CUPTI_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return {chosen};

  const std::vector<std::filesystem::path> libraries = LoadedLibraries();
  std::vector<std::string> candidates;
  // A copy that is already loaded comes first, since two copies would not know of each other.
  for (const std::filesystem::path& library : libraries) {
    if (absl::StartsWith(library.filename().native(), "libcupti")) candidates.push_back(library);
  }
  // The other version may need a newer driver than the program does, and so is the last resort. The
  // records that we read are laid out alike in both.
  const int major = ProgramsCuda(libraries);
  for (const int version : {major, major == 12 ? 13 : 12}) {
    const std::string name = absl::StrCat("libcupti.so.", version);
    for (const std::filesystem::path& library : libraries) {
      const std::string file = library.filename();
      if (!absl::StartsWith(file, "libcudart") && !absl::StartsWith(file, "libkeyway.so")) continue;
      // Where a toolkit or pip puts libcupti, relative to the CUDA runtime or to keyway's package.
      for (const char* folder : {".", "../extras/CUPTI/lib64", "../../cuda_cupti/lib",
                                 "../nvidia/cu13/lib", "../nvidia/cuda_cupti/lib"})
        candidates.push_back(library.parent_path() / folder / name);
    }
    candidates.insert(candidates.end(), {name, absl::StrCat(KEYWAY_CUPTI_DIR "/", name)});
  }
  candidates.emplace_back("libcupti.so");
  return candidates;
}

void* OpenCupti() {
  const std::vector<std::string> candidates = Candidates();
  std::string problem;
  for (const std::string& name : candidates) {
    if (void* const library = dlopen(name.c_str(), RTLD_NOW)) {
      // Other libraries have such names too, among them Bazel's build of this very target.
      if (dlsym(library, "cuptiGetVersion") != nullptr || candidates.size() == 1) return library;
      continue;
    }
    // Report the first name that the loader searched for, unless some file exists and cannot be
    // loaded, which says more.
    const bool is_first_by_name = problem.empty() && !absl::StrContains(name, '/');
    const std::string error = dlerror();  // NOLINT(concurrency-mt-unsafe): it is thread-local.
    if (is_first_by_name || access(name.c_str(), F_OK) == 0 || candidates.size() == 1)
      problem = error;
  }
  throw Error(absl::StrCat(
      "cannot load ", problem,
      ". Put libcupti's folder in LD_LIBRARY_PATH, or its path in KEYWAY_CUPTI_LIBRARY."));
}

// The numbers are CUptiResults, some of which older headers lack.
std::string_view AdviceFor(int result) {
  switch (result) {
    case CUPTI_ERROR_NOT_INITIALIZED:
      return "the NVIDIA driver is too old for this libcupti; update it, or name an older library "
             "in KEYWAY_CUPTI_LIBRARY";
    case CUPTI_ERROR_MAX_LIMIT_REACHED:
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
      return "another tool, such as Nsight, cuda-gdb or torch.profiler, holds CUPTI; run without "
             "it";
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
      return "this user may not profile the GPU; run as root, or load the driver with "
             "NVreg_RestrictProfilingToAdminUsers=0";
    case 33:
    case 40:
      return "this virtual GPU does not allow profiling; have its host enable that";
    case 41:
      return "CUPTI does not work under confidential computing; use the GPU's devtools mode";
    case 42:
      return "CUPTI does not work on a mining GPU; use another";
    case 43:
      return "this CUPTI does not work under MIG; use a whole GPU, or a newer libcupti";
    case 44:
      return "CUPTI does not work under SLI; turn that off";
    case 45:
      return "this CUPTI does not work under WSL; update the Windows driver and libcupti";
    case CUPTI_ERROR_UNKNOWN:
      return "there is no usable NVIDIA driver or GPU; check nvidia-smi";
    default:
      return "";
  }
}

}  // namespace

Cupti Cupti::Load() {
  void* const library = OpenCupti();
  Cupti api{};
  Find(library, "cuptiGetVersion", api.get_version);
  Find(library, "cuptiGetResultString", api.get_result_string);
  Find(library, "cuptiGetCallbackName", api.get_callback_name);
  Find(library, "cuptiSubscribe", api.subscribe);
  Find(library, "cuptiUnsubscribe", api.unsubscribe);
  Find(library, "cuptiSetThreadIdType", api.set_thread_id_type);
  Find(library, "cuptiActivityRegisterTimestampCallback", api.register_timestamp_callback);
  Find(library, "cuptiActivityRegisterCallbacks", api.register_callbacks);
  Find(library, "cuptiActivityEnable", api.enable);
  Find(library, "cuptiActivityDisable", api.disable);
  Find(library, "cuptiActivityFlushAll", api.flush_all);
  Find(library, "cuptiActivityGetNextRecord", api.get_next_record);
  Find(library, "cuptiActivityGetNumDroppedRecords", api.get_dropped_records);
  Find(library, "cuptiActivityPushExternalCorrelationId", api.push_external_id);
  Find(library, "cuptiActivityPopExternalCorrelationId", api.pop_external_id);
  FindIfThere(library, "cuptiActivityEnableRuntimeApi", api.enable_runtime_call);
  FindIfThere(library, "cuptiActivityEnableDriverApi", api.enable_driver_call);
  FindIfThere(library, "cuptiEnableCallback", api.enable_callback);
  FindIfThere(library, "cuptiFinalize", api.finalize);
  // A stand-in has only the functions that keyway calls.
  api.needs_driver = dlsym(library, "cuptiGetLastError") != nullptr;
  return api;
}

std::string Cupti::Describe(CUptiResult result) const {
  const char* text = nullptr;
  const bool is_named = get_result_string(result, &text) == CUPTI_SUCCESS && text != nullptr;
  const std::string name = is_named ? text : absl::StrCat("error ", result);
  return AdviceFor(result).empty() ? name : absl::StrCat(name, ": ", AdviceFor(result));
}

std::string Cupti::NameOf(bool is_driver, std::uint32_t id) const {
  const char* text = nullptr;
  const auto domain = is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
  if (get_callback_name(domain, id, &text) != CUPTI_SUCCESS || text == nullptr) return "";
  // nvcc 13 launches through __cudaLaunchKernel, and tools look for the name without the
  // underscores.
  const std::string_view name = absl::StripPrefix(text, "__");
  // "cudaLaunchKernel_v7000" is "cudaLaunchKernel", but "cuMemAlloc_v2" keeps its name.
  const std::size_t mark = name.rfind("_v");
  const bool is_version = mark != std::string_view::npos && name.size() - mark >= 6 &&
                          std::all_of(name.begin() + mark + 2, name.end(), absl::ascii_isdigit);
  return std::string(is_version ? name.substr(0, mark) : name);
}

}  // namespace keyway::cupti
