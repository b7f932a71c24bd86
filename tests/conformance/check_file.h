#ifndef KEYWAY_TESTS_CONFORMANCE_CHECK_FILE_H_
#define KEYWAY_TESTS_CONFORMANCE_CHECK_FILE_H_

#include <string_view>

namespace conformance {

// The main function of a program that checks each line of the file named by its one argument.
// `check` throws for a line that fails, and returns false for one that is not a case. The output
// ends with "N passed, N failed", and the status is zero only if some passed and none failed.
int CheckFile(int argc, char** argv, bool (*check)(std::string_view line));

}  // namespace conformance

#endif  // KEYWAY_TESTS_CONFORMANCE_CHECK_FILE_H_
