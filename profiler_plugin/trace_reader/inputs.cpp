#include "keyway/profiler_plugin/trace_reader/inputs.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "keyway/profiler_plugin/model/input_codec.h"
#include "keyway/profiler_plugin/model/intern_table.h"
#include "keyway/profiler_plugin/model/result.h"
#include "simdjson.h"

namespace keyway::profiler::internal {
namespace {

using simdjson::dom::element;
using Elements = std::vector<element>;

Elements ElementsOf(simdjson::simdjson_result<element> value) {
  simdjson::dom::array array;
  Elements elements;
  if (value.get(array) != simdjson::SUCCESS) return elements;
  for (const element each : array) elements.push_back(each);
  return elements;
}

Elements ElementsAt(const Elements& list, std::size_t i) {
  return i < list.size() ? ElementsOf(element(list[i])) : Elements();
}

std::string_view TextAt(const Elements& list, std::size_t i) {
  return i < list.size() && list[i].is_string() ? list[i].get_string().value_unsafe() : "";
}

std::vector<std::int64_t> Integers(const Elements& list) {
  std::vector<std::int64_t> integers;
  for (const element each : list) {
    if (each.is_int64()) integers.push_back(each.get_int64().value_unsafe());
  }
  return integers;
}

void WriteScalar(std::string_view text, InputEncoder& out) {
  std::int64_t integer = 0;
  std::uint64_t large = 0;
  double real = 0;
  if (text == "True" || text == "False") return out.Bool(text == "True");
  if (absl::SimpleAtoi(text, &integer)) return out.Int(integer);
  if (absl::SimpleAtoi(text, &large)) return out.Unsigned(large);
  if (absl::SimpleAtod(text, &real)) return out.Float(real);
  out.Opaque(text == "..." ? "..." : "Scalar");
}

// Writes one tensor or, if `sizes` is a list of lists, a list of tensors. A trace does not give the
// dtypes of the tensors in a list, so those are left empty.
void WriteTensors(std::string_view dtype, const Elements& sizes, const Elements& strides,
                  InputEncoder& out) {
  if (sizes.empty() || !sizes[0].is_array()) {
    return out.Tensor(dtype, Integers(sizes), Integers(strides));
  }
  out.BeginList();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    WriteTensors("", ElementsAt(sizes, i), ElementsAt(strides, i), out);
  }
  out.EndList();
}

void WriteInput(std::string_view type, std::string_view text, const Elements& sizes,
                const Elements& strides, InputEncoder& out) {
  if (type == "Scalar") return WriteScalar(text, out);
  if (type == "String") return out.String(text);
  if (type.empty() && sizes.empty()) return out.None();
  if (type == "ScalarList" && absl::ConsumePrefix(&text, "[")) {
    out.BeginList();
    for (const auto item :
         absl::StrSplit(absl::StripSuffix(text, "]"), ',', absl::SkipWhitespace())) {
      WriteScalar(absl::StripAsciiWhitespace(item), out);
    }
    return out.EndList();
  }
  if (sizes.empty() && (type == "ScalarList" || type == "GenericList" || type == "TensorList")) {
    return out.Opaque(type);
  }
  WriteTensors(type, sizes, strides, out);
}

}  // namespace

Id ReadInputs(simdjson::dom::object args, element dimensions, TextTable& table) {
  const Elements sizes = ElementsOf(element(dimensions));
  const Elements strides = ElementsOf(args["Input Strides"]);
  const Elements types = ElementsOf(args["Input type"]);
  const Elements texts = ElementsOf(args["Concrete Inputs"]);
  std::array<char, 1024> buffer;
  InputEncoder encoder(buffer.data(), buffer.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    WriteInput(TextAt(types, i), TextAt(texts, i), ElementsAt(sizes, i), ElementsAt(strides, i),
               encoder);
    encoder.EndInput();
  }
  return table.Add(encoder.bytes());
}

}  // namespace keyway::profiler::internal
