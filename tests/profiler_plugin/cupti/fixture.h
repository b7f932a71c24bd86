#ifndef KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FIXTURE_H_
#define KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FIXTURE_H_

#include <string>

#include "keyway/tests/profiler_plugin/cupti/fake_cupti.h"
#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"

using fake_cupti::Call;
using fake_cupti::Work;
using testing::IsEmpty;

inline kp::Session Cuda(kp::Options options = {}) {
  options.device = "cuda";
  return kp::Session(options);
}

inline void LaunchOne(const std::string& name) {
  fake_cupti::Launch(Call::kLaunchKernel, {{name}});
}

class CuptiTest : public testing::Test {
 protected:
  CuptiTest() { fake_cupti::Reset(); }
  ~CuptiTest() override { EXPECT_THAT(fake_cupti::Violations(), IsEmpty()); }
};

#endif  // KEYWAY_TESTS_PROFILER_PLUGIN_CUPTI_FIXTURE_H_
