#include "keyway/tests/conformance/check_file.h"

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "keyway/support/text.h"

namespace conformance {

int CheckFile(int argc, char** argv, bool (*check)(std::string_view line)) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " FILE\n";
    return 2;
  }
  // `bazel run` starts a program elsewhere, and says where the user was.
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::ifstream file(std::filesystem::path(folder != nullptr ? folder : "") / argv[1]);
  if (!file) {
    std::cerr << "cannot read " << argv[1] << "\n";
    return 2;
  }
  int passed = 0;
  int failed = 0;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    const std::string_view text =
        absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    try {
      if (!text.empty() && check(text)) ++passed;
    } catch (const std::exception& error) {
      ++failed;
      std::cout << "line " << number << ": " << keyway::support::Printable(error.what()) << "\n";
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return passed > 0 && failed == 0 ? 0 : 1;
}

}  // namespace conformance
