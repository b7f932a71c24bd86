#include "keyway/support/loaded_code.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/types/span.h"
#include "keyway/support/fork_handlers.h"
#include "keyway/support/interruptions.h"
#include "keyway/support/mutex.h"

namespace keyway::support {
namespace {

constexpr std::size_t kMaxHeaderBytes = 4096;

// A binary, and the range of CodeVersion() values during which it was loaded.
struct Stay {
  Binary binary;
  std::uintptr_t first_version;
  std::uintptr_t last_version;
};

// Guards the History. It is also held while CodeVersion is in dl_iterate_phdr, so that a fork
// cannot leave the child with the loader's lock taken.
Mutex mutex;

struct History {
  std::forward_list<Stay> stays;
  std::vector<Stay*> loaded;
  std::uintptr_t version = 0;
};

Mutex& HistoryMutex() {
  HoldAcrossForks<mutex>(ForkStage::kLoadedCode);
  return mutex;
}

History& TheHistory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(HistoryMutex()) {
  static absl::NoDestructor<History> history;
  return *history;
}

// `visit` returns whether to go on.
template <class Visit>
void ForEachLoaded(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* info, std::size_t /*size*/,
                     void* context) { return (*static_cast<Visit*>(context))(*info) ? 0 : 1; },
                  &visit);
}

Binary Describe(const dl_phdr_info& info) {
  Binary binary{*info.dlpi_name == '\0' ? "/proc/self/exe" : info.dlpi_name,
                info.dlpi_addr,
                UINTPTR_MAX,
                0,
                0,
                0};
  for (const ElfW(Phdr) & segment : absl::MakeSpan(info.dlpi_phdr, info.dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    const std::uintptr_t begin = info.dlpi_addr + segment.p_vaddr;
    binary.begin = std::min(binary.begin, begin);
    binary.end = std::max(binary.end, begin + segment.p_memsz);
    if (segment.p_offset != 0 || binary.header_size != 0) continue;
    // Hash only the headers and the notes. They come before any code, which a tracer or a debugger
    // may have patched in memory.
    binary.header_size = sizeof(ElfW(Ehdr)) + (info.dlpi_phnum * sizeof(ElfW(Phdr)));
    for (const ElfW(Phdr) & note : absl::MakeSpan(info.dlpi_phdr, info.dlpi_phnum)) {
      const std::size_t end = note.p_offset + note.p_filesz;
      if (note.p_type == PT_NOTE && end <= kMaxHeaderBytes)
        binary.header_size = std::max(binary.header_size, end);
    }
    binary.header_size = std::min<std::size_t>(binary.header_size, segment.p_filesz);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* const header = reinterpret_cast<const char*>(begin);
    binary.header_hash = std::hash<std::string_view>()({header, binary.header_size});
  }
  return binary;
}

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

void Refresh(History& history, std::uintptr_t version) {
  std::vector<Binary> binaries;
  ForEachLoaded([&](const dl_phdr_info& info) { return binaries.push_back(Describe(info)), true; });
  std::vector<Stay*> loaded;
  for (Binary& binary : binaries) {
    const auto same =
        std::find_if(history.loaded.begin(), history.loaded.end(), [&](const Stay* stay) {
          return stay->binary.begin == binary.begin &&
                 stay->binary.header_hash == binary.header_hash &&
                 FileName(stay->binary.path) == FileName(binary.path);
        });
    if (same == history.loaded.end()) {
      // Make the path absolute now, since the program may change its working directory.
      std::array<char, PATH_MAX> folder;
      if (binary.path[0] != '/' && getcwd(folder.data(), folder.size()) != nullptr)
        binary.path.insert(0, "/").insert(0, folder.data());
      history.stays.push_front({std::move(binary), version, version});
    }
    loaded.push_back(same != history.loaded.end() ? *same : &history.stays.front());
    loaded.back()->last_version = version;
  }
  history.loaded = std::move(loaded);
  history.version = version;
}

}  // namespace

std::uintptr_t CodeVersion() {
  const MutexLock lock(HistoryMutex());
  History& history = TheHistory();
  std::uintptr_t version = 0;
  ForEachLoaded(
      [&](const dl_phdr_info& info) { return version = info.dlpi_adds + info.dlpi_subs, false; });
  if (version != history.version) Refresh(history, version);
  return version;
}

bool Binary::MatchesItsFile() const {
  std::string header(header_size, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const auto size = static_cast<std::size_t>(read(file, header.data(), header.size()));
  close(file);
  return size == header_size && std::hash<std::string_view>()(header) == header_hash;
}

const Binary* FindBinary(const void* address, std::uintptr_t version) {
  // If a signal handler recorded an event while this thread holds the lock, it could deadlock in
  // CodeVersion.
  const SignalsBlocked blocked;
  const MutexLock lock(HistoryMutex());
  const History& history = TheHistory();
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  for (const Stay& stay : history.stays) {
    if (stay.first_version <= version && version <= stay.last_version && stay.binary.begin <= at &&
        at < stay.binary.end) {
      return &stay.binary;
    }
  }
  return nullptr;
}

std::uintptr_t MainProgramBase() {
  std::uintptr_t base = 0;
  ForEachLoaded([&](const dl_phdr_info& info) { return base = info.dlpi_addr, false; });
  return base;
}

}  // namespace keyway::support
