// What the real libcupti can show without a GPU.

#include <cupti.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "keyway/profiler_plugin/cupti/records.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/operators.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/shell.h"

namespace {

using keyway::cupti::ParsedBuffer;
using testing::ElementsAre;

std::vector<std::string> WarningsOfACudaSession() {
  kp::Options options;
  options.device = "CUDA";
  kp::Session session(options);
  leaf();
  const kp::Profile profile = session.Stop();
  EXPECT_EQ(Outline(profile), "leaf");
  return profile.warnings();
}

TEST(RealCuptiTest, IsLoadedOnlyWhenAskedForAndSaysWhatIsMissing) {
  const auto is_loaded = [] {
    return ReadFile("/proc/self/maps").find("libcupti.so.1") != std::string::npos;
  };
  kp::Session().Stop();
  EXPECT_FALSE(is_loaded());
  setenv("KEYWAY_CUPTI_LIBRARY", "/no/such/libcupti.so", 1);
  EXPECT_THAT(WarningsOfACudaSession(), ElementsAre(Mentions("cannot load /no/such")));
  unsetenv("KEYWAY_CUPTI_LIBRARY");

  if (access("/dev/nvidiactl", F_OK) == 0) GTEST_SKIP() << "This machine has a driver.";
  EXPECT_THAT(WarningsOfACudaSession(), ElementsAre(Mentions("no usable NVIDIA driver")));
}

TEST(RealCuptiTest, StepsThroughAHandBuiltBuffer) {
#if CUPTI_API_VERSION == 130000 || CUPTI_API_VERSION == 130001
  using Kernel = CUpti_ActivityKernel10;
  using Copy = CUpti_ActivityMemcpy6;
#elif CUPTI_API_VERSION >= 26 && CUPTI_API_VERSION < 130000
  using Kernel = CUpti_ActivityKernel9;
  using Copy = CUpti_ActivityMemcpy6;
#else
  using Kernel = CUpti_ActivityKernel9;
  using Copy = CUpti_ActivityMemcpy5;
  GTEST_SKIP() << "This test does not know this CUPTI version's own records.";
#endif
  const auto cupti = keyway::cupti::Cupti::Load();
  std::vector<std::uint64_t> buffer;
  const auto add = [&buffer](CUpti_ActivityKind kind, auto record) {
    record.kind = kind;
    record.correlationId = 42;
    buffer.resize(buffer.size() + (sizeof(record) / 8));
    std::memcpy(&buffer[buffer.size() - (sizeof(record) / 8)], &record, sizeof(record));
  };
  Kernel kernel{};
  kernel.start = 10, kernel.end = 25, kernel.streamId = 7, kernel.deviceId = 1,
  kernel.name = "_Z1kv";
  add(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel);
  Copy copy{};
  copy.bytes = 99, copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
  copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
  add(CUPTI_ACTIVITY_KIND_MEMCPY, copy);
  CUpti_ActivityExternalCorrelation link{};
  link.externalKind = keyway::cupti::kExternalKind, link.externalId = 5;
  add(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, link);
  CUpti_ActivityAPI api{};
  api.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
  add(CUPTI_ACTIVITY_KIND_RUNTIME, api);
  add(CUPTI_ACTIVITY_KIND_INVALID, api);

  const auto parsed =
      ParsedBuffer::Parse(cupti, reinterpret_cast<std::uint8_t*>(buffer.data()), buffer.size() * 8);
  EXPECT_EQ(parsed.unread_bytes, 2 * sizeof(api));
  const auto trace = Join(cupti, {parsed}, {}, 0);
  EXPECT_THAT(trace.names, testing::UnorderedElementsAre("k()", "Memcpy DtoH (Device -> Pinned)",
                                                         "cudaLaunchKernel"));
  ASSERT_EQ(trace.activities.size(), 2U);
  const auto& first = trace.activities[0];
  EXPECT_THAT((std::vector<std::int64_t>{first.start_ns, first.end_ns, first.device, first.stream}),
              ElementsAre(10, 25, 1, 7));
  EXPECT_EQ(trace.activities[1].bytes, 99);
  EXPECT_EQ(trace.calls.at(0).external_id, 5U);
}

}  // namespace
