#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/profiler.h"
#include "ops.h"

int main() {
  namespace kp = keyway::profiler;
  kp::Session session;
  const Tensor sum = add({{kCpu}, 1}, {{kCpu}, 2});
  const kp::Profile profile = session.Stop();
  std::string error;
  const bool written = kp::TryExportChromeTrace(profile, "/no/such/trace.json", &error);
  std::cout << absl::StrCat(kp::KeyAverages(profile).rows().at(0).name, " gave ", sum.value,
                            written ? "" : ", and an error was returned\n");
}
