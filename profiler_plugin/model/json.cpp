#include "keyway/profiler_plugin/model/json.h"

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "keyway/support/text.h"

namespace keyway::profiler::internal {

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const support::Character c = support::FirstCharacter(text);
    if (!c.valid) {
      out += "\xEF\xBF\xBD";
    } else if (support::ActsOnTerminal(c.code)) {
      absl::StrAppend(&out, "\\u", absl::Hex(static_cast<std::uint32_t>(c.code), absl::kZeroPad4));
    } else {
      if (c.code == '"' || c.code == '\\') out += '\\';
      out += text.substr(0, c.size);
    }
    text.remove_prefix(c.size);
  }
  return out + '"';
}

}  // namespace keyway::profiler::internal
