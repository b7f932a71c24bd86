// Tables for a terminal, laid out as PyTorch's are.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TEXT_GRID_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TEXT_GRID_H_

#include <cstddef>
#include <string>
#include <vector>

namespace keyway::profiler::internal {

struct GridColumn {
  std::string header;
  std::vector<std::string> cells;  // Printable text. A cell with '\n' takes several lines.
  bool align_left = false;
};

// Columns of at least 12, with rules above and below the header and after the last row.
std::string FormatGrid(const std::vector<GridColumn>& columns);

// Makes names printable and at most `width` columns wide. Those that differ stay different.
std::vector<std::string> FitNames(const std::vector<std::string>& names, std::size_t width);

// A printable line for each of the first twenty, and one that counts the rest.
std::string FormatWarnings(const std::vector<std::string>& warnings);

// "1.234ms"
std::string FormatTime(double us);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TEXT_GRID_H_
