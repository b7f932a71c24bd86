// Tables for a terminal, laid out as PyTorch's are.

#ifndef KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_TEXT_GRID_H_
#define KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_TEXT_GRID_H_

#include <cstddef>
#include <string>
#include <vector>

namespace keyway::profiler::internal {

struct GridColumn {
  std::string header;
  std::vector<std::string> cells;  // Printable text. A cell with '\n' takes several lines.
  bool align_left = false;
};

// Lays out columns that are at least 12 characters wide, with rules above and below the header and
// after the last row.
std::string FormatGrid(const std::vector<GridColumn>& columns);

// Makes names printable, and shortens them to `width` terminal columns (or to 16, if `width` is
// less). If different names would then look the same, the later ones get a number.
std::vector<std::string> FitNames(const std::vector<std::string>& names, std::size_t width);

// One such name, with spaces after it to fill the width.
std::string FitAndPad(const std::string& name, std::size_t width);

// Returns a printable line for each of the first twenty warnings, and a line that counts the rest.
std::string FormatWarnings(const std::vector<std::string>& warnings);

// Formats a time in us, ms or s, such as "1.234ms".
std::string FormatTime(double us);

}  // namespace keyway::profiler::internal

#endif  // KEYWAY_PROFILER_PLUGIN_OUTPUT_TABLES_TEXT_GRID_H_
