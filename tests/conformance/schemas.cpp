// Checks a file of schemas. Its tab-separated columns are the schema, its name and overload, and
// its numbers of arguments, keyword-only arguments and returns. Each must also print back as given,
// and have defaults that can be read.

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/tests/conformance/check_file.h"

namespace {

bool Check(std::string_view line) {
  if (absl::StartsWith(line, "schema\t")) return false;
  const auto schema = keyway::Schema::Parse(line.substr(0, line.find('\t')));
  const auto keyword_only =
      std::count_if(schema.arguments.begin(), schema.arguments.end(),
                    [](const auto& argument) { return argument.keyword_only; });
  const std::string row =
      absl::StrCat(schema.ToString(), "\t", schema.name, "\t", schema.overload, "\t",
                   schema.arguments.size(), "\t", keyword_only, "\t", schema.returns.size());
  if (row != line) throw keyway::Error(absl::StrCat("expected ", line, "; got ", row));
  for (const auto& argument : schema.arguments)
    static_cast<void>(argument.Default());  // It may throw.
  return true;
}

}  // namespace

int main(int argc, char** argv) { return conformance::CheckFile(argc, argv, &Check); }
