// Runs programs, and reads and writes the test's own files.

#ifndef KEYWAY_TESTS_TESTING_SHELL_H_
#define KEYWAY_TESTS_TESTING_SHELL_H_

#include <string>
#include <string_view>
#include <vector>

struct Outcome {
  int status;  // As the shell reports it: 128 + N after signal N.
  std::string out;
  std::string err;
};

// Runs a bash command line.
Outcome Shell(const std::string& command);

inline bool Succeeds(const std::string& command) { return Shell(command).status == 0; }

// A path in the test's scratch folder.
std::string TempPath(std::string_view name);

std::string ReadFile(const std::string& path);

// Writes a file in the scratch folder, and returns its path.
std::string WriteTempFile(std::string_view name, std::string_view content);

// The non-empty lines of `text`.
std::vector<std::string> Lines(std::string_view text);

// A path in the folder that KEYWAY_REFERENCE_DIR names, or "" if that is not set.
std::string ReferencePath(std::string_view name);

#endif  // KEYWAY_TESTS_TESTING_SHELL_H_
