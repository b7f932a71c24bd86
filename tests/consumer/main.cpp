#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <iostream>
#include <string>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "keyway/profiler_plugin/profiler.h"
#include "ops.h"

// run.sh puts this among CUDA's headers.
#if __has_include(<cuda_of_the_distribution.h>)
#error "CUDA's folder of headers has reached a consumer"
#endif
static_assert(std::is_same_v<decltype(abs(-0.5)), double>, "math.h is the C library's alone");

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
