#include "keyway/profiler_plugin/torch/import_slots.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

namespace keyway::pytorch {
namespace {

template <class T>
T* AtAddress(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::uintptr_t PageOf(std::uintptr_t address) {
  return address - (address % sysconf(_SC_PAGESIZE));
}

// The pages that the loader made read-only once it had filled them in.
std::pair<std::uintptr_t, std::uintptr_t> ReadOnlyPagesOf(const link_map& library) {
  struct Search {
    std::uintptr_t base;
    std::pair<std::uintptr_t, std::uintptr_t> pages;
  } search{library.l_addr, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* each, std::size_t /*size*/, void* context) {
        auto& [base, pages] = *static_cast<Search*>(context);
        for (int i = 0; i < each->dlpi_phnum && each->dlpi_addr == base; ++i) {
          const Elf64_Phdr& part = each->dlpi_phdr[i];
          if (part.p_type == PT_GNU_RELRO)
            pages = {PageOf(base + part.p_vaddr), PageOf(base + part.p_vaddr + part.p_memsz)};
        }
        return 0;
      },
      &search);
  return search.pages;
}

}  // namespace

bool ImportSlot::Set(void* function) const {
  void* const page = AtAddress<void>(PageOf(reinterpret_cast<std::uintptr_t>(address)));
  if (is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(address, function, __ATOMIC_RELEASE);
  if (is_read_only) mprotect(page, 1, PROT_READ);
  return true;
}

// The handles are never closed, so that the library outlives its slots.
void* FindExport(const char* library, const char* symbol) {
  void* const handle = dlopen(library, RTLD_NOLOAD | RTLD_LAZY);
  return handle != nullptr ? dlsym(handle, symbol) : nullptr;
}

std::vector<ImportSlot> FindImportSlots(const char* library, const char* symbol) {
  void* const handle = dlopen(library, RTLD_NOLOAD | RTLD_LAZY);
  const link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    return {};
  // glibc has already added the library's base to the addresses among these.
  std::map<Elf64_Sxword, std::uintptr_t> dynamic;
  for (const Elf64_Dyn* each = map->l_ld; each->d_tag != DT_NULL; ++each)
    dynamic[each->d_tag] = each->d_un.d_val;
  if (dynamic[DT_SYMTAB] < map->l_addr) return {};

  const auto [first_page, end_page] = ReadOnlyPagesOf(*map);
  std::vector<ImportSlot> slots;
  for (const auto& [table, bytes] :
       {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (std::size_t i = 0; i < dynamic[bytes] / sizeof(Elf64_Rela); ++i) {
      const Elf64_Rela& entry = AtAddress<const Elf64_Rela>(dynamic[table])[i];
      const std::uint64_t type = ELF64_R_TYPE(entry.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_AARCH64_JUMP_SLOT &&
          type != R_AARCH64_GLOB_DAT)
        continue;
      const Elf64_Sym& named =
          AtAddress<const Elf64_Sym>(dynamic[DT_SYMTAB])[ELF64_R_SYM(entry.r_info)];
      if (std::strcmp(AtAddress<const char>(dynamic[DT_STRTAB] + named.st_name), symbol) != 0)
        continue;
      const std::uintptr_t slot = map->l_addr + entry.r_offset;
      slots.push_back(
          {AtAddress<void*>(slot), *AtAddress<void*>(slot), slot >= first_page && slot < end_page});
    }
  }
  return slots;
}

}  // namespace keyway::pytorch
