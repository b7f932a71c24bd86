#include "keyway/dispatcher/generator/cpp_files.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "keyway/dispatcher/generator/declarations.h"

namespace keyway::generator {
namespace {

using Parameter = Declaration::Parameter;

constexpr const char* kNotice = "// Written by keyway-gen. To change it, change the schemas.\n\n";

std::string TypeOfHandle(const Declaration& declaration) {
  const auto type = [](std::string* out, const Parameter& each) { *out += each.type; };
  return absl::StrCat("keyway::Op<", declaration.result, "(",
                      absl::StrJoin(declaration.parameters, ", ", type), ")>");
}

bool HasCondition(const Parameter& parameter) { return !parameter.condition.empty(); }

// Such a function is defined in the header.
bool IsTemplate(const Declaration& declaration) {
  const std::vector<Parameter>& all = declaration.function_parameters;
  return std::any_of(all.begin(), all.end(), &HasCondition);
}

std::string HeadOfFunction(const Declaration& declaration, bool with_defaults) {
  std::vector<std::string> numbers;
  std::vector<std::string> parameters;
  for (const Parameter& each : declaration.function_parameters) {
    const std::string type = HasCondition(each) ? NumberAt(parameters.size()) : each.type;
    if (HasCondition(each))
      numbers.push_back(
          absl::StrCat("class ", type, ", std::enable_if_t<", each.condition, ", int> = 0"));
    const bool has_default = with_defaults && !each.default_value.empty();
    parameters.push_back(
        absl::StrCat(type, " ", each.name, has_default ? " = " + each.default_value : ""));
  }
  return absl::StrCat(
      numbers.empty() ? "" : "template <" + absl::StrJoin(numbers, ",\n          ") + ">\n",
      declaration.result, " ", declaration.function, "(", absl::StrJoin(parameters, ", "), ")");
}

// A parameter of the handle that the function lacks gets its default.
std::string BodyOfFunction(const Declaration& declaration) {
  const std::vector<Parameter>& own = declaration.function_parameters;
  const auto argument = [&own](std::string* out, const Parameter& wanted) {
    const auto given = std::find_if(own.begin(), own.end(),
                                    [&](const auto& each) { return each.name == wanted.name; });
    *out += given == own.end() ? wanted.default_value
            : HasCondition(*given)
                ? absl::StrCat("static_cast<", wanted.type, ">(", wanted.name, ")")
                : wanted.name;
  };
  return absl::StrCat(" { return ops::", declaration.handle, "(",
                      absl::StrJoin(declaration.parameters, ", ", argument), "); }\n");
}

// A deduced type must have no default, or braces would fit it. So each such parameter that has a
// default value is left out of one more overload.
std::string TemplateFunctions(Declaration declaration) {
  std::vector<Parameter>& own = declaration.function_parameters;
  const auto last = std::find_if(own.rbegin(), own.rend(), &HasCondition);
  if (last == own.rend())
    return "inline " + HeadOfFunction(declaration, true) + BodyOfFunction(declaration);
  Declaration shorter = declaration;
  shorter.function_parameters.resize(own.rend() - last - 1);
  const std::string others =
      last->default_value.empty() ? "" : TemplateFunctions(std::move(shorter));
  std::for_each(last, own.rend(), [](Parameter& each) { each.default_value.clear(); });
  return others + HeadOfFunction(declaration, true) + BodyOfFunction(declaration);
}

// Collects the handles and the functions of each namespace.
class Namespaces {
 public:
  void Add(const Declaration& declaration, const std::string& handle, const std::string& function) {
    parts_[declaration.space].handles += handle;
    parts_[declaration.space].functions += function;
  }

  std::string Text() const {
    std::string text;
    for (const auto& [space, part] : parts_) {
      const std::string inside = absl::StrCat("\nnamespace ops {\n", part.handles,
                                              "}  // namespace ops\n\n", part.functions);
      text += space.empty() ? inside
                            : absl::StrCat("\nnamespace ", space, " {\n", inside,
                                           "\n}  // namespace ", space, "\n");
    }
    return text;
  }

 private:
  struct Part {
    std::string handles;
    std::string functions;
  };
  std::map<std::string, Part> parts_;
};

// A name that no other file of schemas is likely to give.
std::string NameOfFile(const std::string& stem, const Declaration& first) {
  std::string name = absl::StrCat("generated_", stem, "_", first.space, "_", first.handle);
  for (char& c : name) c = absl::ascii_isalnum(c) ? c : '_';
  return name;
}

}  // namespace

std::string HeaderText(const std::string& stem, const std::vector<std::string>& includes,
                       const std::vector<Declaration>& declarations,
                       const std::vector<std::string>& left_out) {
  Namespaces all;
  for (const Declaration& each : declarations) {
    all.Add(each, absl::StrCat("extern ", TypeOfHandle(each), " ", each.handle, ";\n"),
            absl::StrCat(
                "// ", absl::CEscape(each.schema.ToString()), "\n",
                IsTemplate(each) ? TemplateFunctions(each) : HeadOfFunction(each, true) + ";\n"));
  }
  const std::string body = all.Text();
  const std::string guard =
      absl::AsciiStrToUpper("KEYWAY_" + NameOfFile(stem, declarations[0])) + "_H_";
  std::string text =
      absl::StrCat(kNotice, "#ifndef ", guard, "\n#define ", guard, "\n\n#include <cstdint>\n");
  for (const std::string name : {"array", "optional", "string", "tuple", "vector"}) {
    if (absl::StrContains(body, "std::" + name)) absl::StrAppend(&text, "#include <", name, ">\n");
  }
  if (absl::StrContains(body, "std::enable_if_t")) text += "#include <type_traits>\n";
  text += "\n#include \"keyway/dispatcher/op.h\"\n";
  for (const std::string& each : includes)
    absl::StrAppend(&text, "#include ", each[0] == '<' ? each : "\"" + each + "\"", "\n");
  if (!left_out.empty()) text += "\n";
  for (const std::string& each : left_out)
    absl::StrAppend(&text, "#define KEYWAY_WITHOUT_", absl::StrReplaceAll(each, {{"::", "_"}}),
                    "\n");
  return absl::StrCat(text, body, "\n#endif  // ", guard, "\n");
}

std::vector<std::string> SourceTexts(const std::string& stem, int shards,
                                     const std::vector<Declaration>& declarations) {
  std::vector<Namespaces> definitions(shards);
  std::vector<std::string> registrations(shards);
  std::map<std::string, std::size_t> shard_of;
  for (const Declaration& each : declarations) {
    const std::string type = TypeOfHandle(each);
    const std::size_t shard = shard_of.try_emplace(type, shard_of.size() % shards).first->second;
    definitions[shard].Add(
        each,
        absl::StrCat(type, " ", each.handle, "{\"", absl::CEscape(each.schema.ToString()),
                     "\"};\n"),
        IsTemplate(each) ? "" : HeadOfFunction(each, false) + BodyOfFunction(each));
    absl::StrAppend(&registrations[shard], "  lib.Def(", each.space, "::ops::", each.handle,
                    ");\n");
  }
  std::vector<std::string> texts;
  texts.reserve(shards);
  const auto block = [&](int shard) {
    return absl::StrCat(NameOfFile(stem, declarations[0]), "_", shard % shards);
  };
  for (int shard = 0; shard < shards; ++shard) {
    std::string& text = texts.emplace_back(absl::StrCat(
        kNotice, "#include \"", stem, ".h\"\n\n#include \"keyway/dispatcher/library.h\"\n",
        definitions[shard].Text(), "\nKEYWAY_LIBRARY(", block(shard), ", lib) {\n",
        registrations[shard], "}\n"));
    // The shards form a ring, so that a linker takes all of them from a static library, or none.
    if (shards > 1) absl::StrAppend(&text, "\nKEYWAY_LINK_LIBRARY(", block(shard + 1), ");\n");
  }
  return texts;
}

}  // namespace keyway::generator
