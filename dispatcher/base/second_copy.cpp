// Another copy of the runtime cannot be found by looking up a symbol, because two copies exist only
// when their symbols are hidden from each other. So each copy has an ELF note that points at its
// "in use" flag, and dl_iterate_phdr finds the notes of every loaded binary.

#include "keyway/dispatcher/base/second_copy.h"

#include <link.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "keyway/support/concat.h"
#include "keyway/support/quiet_write.h"
#include "keyway/support/text.h"

extern "C" {
[[gnu::visibility("hidden"), gnu::used]] int keyway_runtime_in_use = 0;
}

__asm__(
    ".pushsection .note.keyway, \"a\", %note\n"
    ".balign 4\n"
    ".long 7, 4, 1\n"  // The sizes of the name and of the content, and a type.
    ".asciz \"keyway\"\n"
    ".balign 4\n"
    ".long keyway_runtime_in_use - .\n"
    ".popsection\n");

namespace keyway::internal {
namespace {

bool HasRuntimeInUse(const char* notes, std::size_t size, std::size_t alignment) {
  const auto padded = [alignment](std::size_t n) { return (n + alignment - 1) & ~(alignment - 1); };
  for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes + at, sizeof(note));
    const char* const name = notes + at + sizeof(note);
    const std::size_t content = padded(at + sizeof(note) + note.n_namesz);
    at = padded(content + note.n_descsz);
    if (at > size || note.n_namesz != 7 || std::memcmp(name, "keyway", 7) != 0) continue;
    std::int32_t offset = 0;
    std::memcpy(&offset, notes + content, sizeof(offset));
    return __atomic_load_n(reinterpret_cast<const int*>(notes + content + offset),
                           __ATOMIC_SEQ_CST) != 0;
  }
  return false;
}

int AddIfInUse(dl_phdr_info* binary, std::size_t /*size*/, void* names) {
  for (int i = 0; i < binary->dlpi_phnum; ++i) {
    const ElfW(Phdr) & segment = binary->dlpi_phdr[i];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* const start = reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE &&
        HasRuntimeInUse(start, segment.p_memsz, segment.p_align == 8 ? 8 : 4)) {
      static_cast<std::vector<std::string>*>(names)->push_back(
          *binary->dlpi_name == '\0' ? "the main program" : support::Printable(binary->dlpi_name));
    }
  }
  return 0;
}

}  // namespace

void ReportOtherRuntimes() {
  __atomic_store_n(&keyway_runtime_in_use, 1, __ATOMIC_SEQ_CST);
  std::vector<std::string> names;
  dl_iterate_phdr(&AddIfInUse, &names);
  if (names.size() < 2) return;
  support::QuietWriteAll(
      STDERR_FILENO,
      support::Concat("keyway: this process has ", names.size(), " copies of the runtime, in ",
                      absl::StrJoin(names, " and "),
                      ". They share no operators, keys or profiles. ",
                      "Link @keyway//:shared in place of :dispatcher and :profiler.\n"));
}

}  // namespace keyway::internal
