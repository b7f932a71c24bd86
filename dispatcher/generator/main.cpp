// keyway-gen: turns a file of schemas into C++. See docs/generator.md.

#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/dispatcher/error.h"
#include "keyway/dispatcher/generator/cpp_files.h"
#include "keyway/dispatcher/generator/cpp_types.h"
#include "keyway/dispatcher/generator/declarations.h"
#include "keyway/dispatcher/schema.h"
#include "keyway/support/text.h"
#include "keyway/support/users_folder.h"

namespace keyway::generator {
namespace {

using support::Printable;

constexpr std::string_view kUsage = R"(Usage: keyway-gen ops.txt [OPTION...]

Writes ops.h and ops.cpp from a file that has one schema on each line.

  --type=NAME=TYPE         The C++ type for a type of the schemas, as in Tensor=my::Tensor
  --value=NAME=EXPRESSION  The C++ for a default, as in Mean=my::kMean or ScalarType.4=my::kLong
  --span=TEMPLATE          Lists are this as arguments, such as absl::Span, and not vectors
  --include=HEADER         A header that declares those
  --output=FOLDER          By default, the current one
  --shards=N               Writes ops_0.cpp to ops_<N-1>.cpp in place of ops.cpp
  --only=FILE              Keeps only the operators in this CSV from keyway-trace summary, or list of names
)";

struct Request {
  std::string schemas;
  CppTypes types;
  std::vector<std::string> includes;
  std::filesystem::path output = ".";
  int shards = 1;
  std::string only;
};

// Returns false if the word makes no sense.
bool Apply(std::string_view word, Request& request) {
  if (!absl::StartsWith(word, "-")) return std::exchange(request.schemas, word).empty();
  using Halves = std::pair<std::string, std::string>;
  const auto [option, value] = Halves(absl::StrSplit(word, absl::MaxSplits('=', 1)));
  const auto [name, cpp] = Halves(absl::StrSplit(value, absl::MaxSplits('=', 1)));
  // Overloads are told apart by the spelling of their types.
  if (option == "--type")
    return !(request.types.types[name] = cpp == "int64_t" ? "std::int64_t" : cpp).empty();
  if (option == "--value")
    return !absl::ascii_isdigit(name[0]) && !(request.types.values[name] = cpp).empty();
  if (option == "--span") return !(request.types.span = value).empty();
  if (option == "--include") return !request.includes.emplace_back(value).empty();
  if (option == "--output") return !(request.output = value).empty();
  if (option == "--only") return !(request.only = value).empty();
  return option == "--shards" && absl::SimpleAtoi(value, &request.shards) && request.shards > 0 &&
         request.shards <= 1000;
}

// The lines of a file, without the spaces around them.
std::vector<std::string> ReadLines(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    throw Error(absl::StrCat("cannot read the file '", Printable(path), "'."));
  const std::string text(std::istreambuf_iterator<char>(file), {});
  if (absl::StrContains(text, '\0'))
    throw Error(absl::StrCat(Printable(path), " is not text in UTF-8. Save it as that."));
  const char end_of_line = absl::StrContains(text, '\n') ? '\n' : '\r';
  std::vector<std::string> lines =
      absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), end_of_line);
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  return lines;
}

// A profile has an operator's name without its overload, so all the overloads are kept.
std::set<std::string> NamesInUse(const std::string& path) {
  std::set<std::string> names;
  for (const std::string& line : ReadLines(path)) {
    const std::string_view unquoted = absl::StripPrefix(line, "\"");
    names.emplace(unquoted.substr(0, unquoted.find_first_of(",;\t\".")));
  }
  return names;
}

// `left_out` gets the handles that --only drops.
std::vector<Declaration> ReadDeclarations(const Request& request,
                                          std::vector<std::string>& left_out) {
  const std::set<std::string> wanted =
      request.only.empty() ? std::set<std::string>() : NamesInUse(request.only);
  const std::vector<std::string> lines = ReadLines(request.schemas);
  const auto at_line = [&](std::size_t number, auto work) {
    try {
      work();
    } catch (const Error& error) {
      throw Error(absl::StrCat(Printable(request.schemas), ":", number, ": ",
                               absl::StripPrefix(error.what(), "keyway: ")));
    }
  };
  std::vector<Schema> schemas;
  std::map<std::pair<std::string, std::string>, std::size_t> line_of;
  for (std::size_t number = 1; number <= lines.size(); ++number) {
    if (lines[number - 1].empty() || lines[number - 1][0] == '#') continue;
    at_line(number, [&] {
      const Schema& added = schemas.emplace_back(Schema::Parse(lines[number - 1]));
      const auto [first, is_new] = line_of.try_emplace({added.name, added.overload}, number);
      if (!is_new)
        throw Error(absl::StrCat("line ", first->second,
                                 " has this operator too. Give one an overload's name."));
    });
  }
  // Handles are named before --only drops any, so that no name depends on the profile.
  const std::vector<std::string> handles = NameHandles(schemas);
  std::vector<Declaration> declarations;
  for (std::size_t i = 0; i < schemas.size(); ++i) {
    if (!request.only.empty() && wanted.count(schemas[i].name) == 0) {
      left_out.emplace_back(absl::StripPrefix(SpaceOf(schemas[i]) + "::" + handles[i], "::"));
      continue;
    }
    at_line(line_of[{schemas[i].name, schemas[i].overload}],
            [&] { declarations.push_back(Declare(schemas[i], handles[i], request.types)); });
  }
  if (declarations.empty()) {
    throw Error(
        request.only.empty()
            ? Printable(request.schemas) + " has no schema."
            : Printable(request.only) +
                  " names none of the operators. Make it with keyway-trace summary --format=csv.");
  }
  SeparateOverloads(declarations);
  return declarations;
}

void Write(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream(path, std::ios::binary) << text << std::flush))
    throw Error(absl::StrCat("cannot write '", Printable(path.string()), "'."));
}

void Generate(const Request& request) {
  const std::filesystem::path input = request.schemas;
  if (input.extension() == ".h" || input.extension() == ".cpp")
    throw Error(
        "the output could replace the schemas. Give their file another ending, such as .txt.");
  std::vector<std::string> left_out;
  const std::vector<Declaration> declarations = ReadDeclarations(request, left_out);
  const std::string stem = input.stem();
  std::filesystem::create_directories(request.output);
  Write(request.output / (stem + ".h"), HeaderText(stem, request.includes, declarations, left_out));
  const std::vector<std::string> sources = SourceTexts(stem, request.shards, declarations);
  for (std::size_t i = 0; i < sources.size(); ++i)
    Write(
        request.output / absl::StrCat(stem, sources.size() > 1 ? absl::StrCat("_", i) : "", ".cpp"),
        sources[i]);
}

}  // namespace
}  // namespace keyway::generator

int main(int argc, char** argv) {
  using keyway::generator::kUsage;
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    if (std::any_of(words.begin(), words.end(),
                    [](auto word) { return word == "--help" || word == "-h"; }))
      return std::cout << kUsage ? 0 : 2;
    keyway::generator::Request request;
    for (const std::string_view word : words) {
      if (!Apply(word, request))
        throw keyway::Error(
            absl::StrCat("cannot use '", keyway::support::Printable(word), "'. See --help."));
    }
    if (request.schemas.empty()) throw keyway::Error("name a file of schemas. See --help.");
    keyway::support::ReturnToUsersFolder("keyway-gen");
    Generate(request);
  } catch (const std::exception& error) {
    std::cerr << "keyway-gen: " << error.what() << "\n";
    return 2;
  }
}
