#include "keyway/profiler_plugin/output/tables/text_grid.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "keyway/support/hash_map.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {
namespace {

using support::DisplayWidth;

constexpr std::size_t kLeastColumnWidth = 12;
constexpr std::size_t kLeastNameWidth = 16;

// Shortens `text` to `width` by replacing its middle with "...". Both ends are kept, since names
// tend to differ at one end or the other.
std::string WithoutMiddle(std::string_view text, std::size_t width) {
  const std::size_t total = DisplayWidth(text);
  if (total <= width) return std::string(text);
  const std::size_t tail_width = (width - 3) / 3;
  const std::size_t head_width = width - 3 - tail_width;
  std::size_t head_end = 0;
  std::size_t at = 0;
  for (std::size_t column = 0; total - column > tail_width;) {
    const support::Character c = support::FirstCharacter(text.substr(at));
    at += c.size;
    column += DisplayWidth(c.code);
    if (column <= head_width) head_end = at;
  }
  return absl::StrCat(text.substr(0, head_end), "...", text.substr(at));
}

}  // namespace

std::string FormatGrid(const std::vector<GridColumn>& columns) {
  std::vector<std::size_t> widths;
  std::string rule;
  for (const GridColumn& column : columns) {
    std::size_t width = std::max(kLeastColumnWidth, DisplayWidth(column.header));
    for (const std::string& cell : column.cells) {
      for (const auto line : absl::StrSplit(cell, '\n')) {
        width = std::max(width, DisplayWidth(line));
      }
    }
    widths.push_back(width);
    absl::StrAppend(&rule, rule.empty() ? "" : "  ", std::string(width, '-'));
  }

  std::string text;
  const auto add_row = [&](auto cell_of) {
    std::vector<std::vector<std::string_view>> cells;
    std::size_t height = 0;
    for (const GridColumn& column : columns) {
      height = std::max(height, cells.emplace_back(absl::StrSplit(cell_of(column), '\n')).size());
    }
    for (std::size_t y = 0; y < height; ++y) {
      std::string line;
      for (std::size_t x = 0; x < columns.size(); ++x) {
        const std::string_view cell = y < cells[x].size() ? cells[x][y] : "";
        const std::string padding(widths[x] - DisplayWidth(cell), ' ');
        columns[x].align_left ? absl::StrAppend(&line, cell, padding, "  ")
                              : absl::StrAppend(&line, padding, cell, "  ");
      }
      absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
    }
  };
  absl::StrAppend(&text, rule, "\n");
  add_row([](const GridColumn& column) -> std::string_view { return column.header; });
  absl::StrAppend(&text, rule, "\n");
  for (std::size_t row = 0; row < columns[0].cells.size(); ++row) {
    add_row([row](const GridColumn& column) -> std::string_view { return column.cells[row]; });
  }
  return absl::StrCat(text, rule, "\n");
}

std::vector<std::string> FitNames(const std::vector<std::string>& names, std::size_t width) {
  width = std::max(width, kLeastNameWidth);
  support::HashMap<std::string_view, std::string> shown;
  support::HashSet<std::string> taken;
  support::HashMap<std::string, int> look_alikes;
  std::vector<std::string> fitted;
  for (const std::string& name : names) {
    const auto [entry, is_new] = shown.try_emplace(name);
    if (is_new) {
      const std::string printable = support::Printable(name);
      entry->second = WithoutMiddle(printable, width);
      int& count = look_alikes[entry->second];
      while (!taken.insert(entry->second).second) {
        const std::string number = absl::StrCat(" (", 1 + ++count, ")");
        entry->second = WithoutMiddle(printable, width - number.size()) + number;
      }
    }
    fitted.push_back(entry->second);
  }
  return fitted;
}

std::string FitAndPad(const std::string& name, std::size_t width) {
  const std::string fitted = FitNames({name}, width)[0];
  return fitted +
         std::string(width - std::min<std::size_t>(support::DisplayWidth(fitted), width), ' ');
}

std::string FormatWarnings(const std::vector<std::string>& warnings) {
  const std::size_t shown = std::min<std::size_t>(warnings.size(), 20);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i)
    absl::StrAppend(&text, support::Printable(warnings[i]), "\n");
  if (shown < warnings.size())
    absl::StrAppend(&text, "Warnings not shown: ", warnings.size() - shown, "\n");
  return text;
}

std::string FormatTime(double us) {
  if (std::abs(us) >= 1e6) return absl::StrFormat("%.3fs", us / 1e6);
  return std::abs(us) >= 1e3 ? absl::StrFormat("%.3fms", us / 1e3) : absl::StrFormat("%.3fus", us);
}

}  // namespace keyway::profiler::internal
