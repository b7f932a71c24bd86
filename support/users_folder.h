#ifndef KEYWAY_SUPPORT_USERS_FOLDER_H_
#define KEYWAY_SUPPORT_USERS_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace keyway::support {

// `bazel run` starts a program among its runfiles, and says where the user was. This goes back
// there, or throws std::filesystem::filesystem_error. The variable alone proves nothing, since
// whatever such a program starts inherits it.
inline void ReturnToUsersFolder(const std::string& program) {
  const char* const folder = secure_getenv("BUILD_WORKING_DIRECTORY");
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored);
  if (folder != nullptr && here.find("/" + program + ".runfiles/") != here.npos)
    std::filesystem::current_path(folder);
}

}  // namespace keyway::support

#endif  // KEYWAY_SUPPORT_USERS_FOLDER_H_
