// A tool that attaches through NVTX's injection interface, as Nsight does, and prints each range.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cinttypes>
#include <cstdio>

namespace {

int Push(const char* text) { return std::printf("push %s\n", text), 0; }
int Pop() { return std::puts("pop"), 0; }

nvtxRangeId_t Start(const char* text) {
  static nvtxRangeId_t count = 0;
  std::printf("start %" PRIu64 " %s\n", ++count, text);
  return count;
}
void End(nvtxRangeId_t range) { std::printf("end %" PRIu64 "\n", range); }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(&Push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(&Pop);
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(&Start);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(&End);
  return 1;
}
