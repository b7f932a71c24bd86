// Replays a file of dispatch cases: one JSON object a line, whose values are strings without
// escapes. See replay.h for the fields.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "keyway/dispatcher/error.h"
#include "keyway/tests/conformance/check_file.h"
#include "keyway/tests/conformance/replay.h"

namespace {

bool Check(std::string_view line) {
  const std::vector<std::string_view> parts = absl::StrSplit(line, '"');
  const auto field = [&parts](std::string_view name) {
    for (std::size_t i = 1; i + 3 < parts.size(); i += 2) {
      if (parts[i] == name && absl::StripAsciiWhitespace(parts[i + 1]) == ":") {
        return std::string(parts[i + 2]);
      }
    }
    throw keyway::Error(absl::StrCat("no string field '", name, "'"));
  };
  const conformance::Result result =
      conformance::Replay({field("steps"), field("args"), field("include"), field("exclude")});
  if (result.ran != field("ran") || result.outcome != field("outcome")) {
    throw keyway::Error(absl::StrCat("expected [", field("ran"), "] ", field("outcome"), "; got [",
                                     result.ran, "] ", result.outcome));
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) { return conformance::CheckFile(argc, argv, &Check); }
