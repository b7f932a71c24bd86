#include "keyway/tests/testing/shell.h"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

Outcome Shell(const std::string& command) {
  const std::string script = WriteTempFile("command.sh", absl::StrCat(command, "\nexit $?\n"));
  const std::string out = TempPath("command.out");
  const std::string err = TempPath("command.err");
  const int status = std::system(absl::StrCat("bash ", script, " >", out, " 2>", err).c_str());
  return {WEXITSTATUS(status), ReadFile(out), ReadFile(err)};
}

std::string TempPath(std::string_view name) {
  const char* const folder = std::getenv("TEST_TMPDIR");
  return absl::StrCat(folder != nullptr ? folder : "/tmp", "/", name);
}

std::string ReadFile(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string WriteTempFile(std::string_view name, std::string_view content) {
  const std::string path = TempPath(name);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::vector<std::string> Lines(std::string_view text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

std::string ReferencePath(std::string_view name) {
  const char* const folder = std::getenv("KEYWAY_REFERENCE_DIR");
  return folder != nullptr && *folder != '\0' ? absl::StrCat(folder, "/", name) : "";
}
