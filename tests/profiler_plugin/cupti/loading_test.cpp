// How a program that knows nothing of the profiler comes to trace the GPU.

#include <string>
#include <utility>

#include "keyway/tests/testing/fixtures.h"
#include "keyway/tests/testing/profiles.h"
#include "keyway/tests/testing/traces.h"

namespace {

const std::string kFolder = "tests/profiler_plugin/cupti/";

TEST(CuptiProgramTest, TheEnvironmentCanAskForTheDevice) {
  for (const char* program : {"launching_program", "launching_program_shared"}) {
    const Outcome outcome =
        Shell("KEYWAY_PROFILE=" + TempPath("gpu.json") + ",device=cuda " + kFolder + program);
    EXPECT_EQ(outcome.err, "");
    EXPECT_EQ(Outline(kp::ReadChromeTrace(TempPath("gpu.json"))), "run(cudaLaunchKernel k)");
  }
}

TEST(CuptiProgramTest, AnExplanationRecordsSomeStepsOfADeviceThatIsInUse) {
  const std::string screen =
      Shell("KEYWAY_PROFILE=explain " + kFolder + "launching_program steps").err;
  EXPECT_THAT(screen, Mentions("100 steps", "The CUDA device is busy for", "is gemm"));
  EXPECT_THAT(Lines(screen).at(1), Mentions("waiting for the device"));
}

TEST(CuptiProgramTest, AWindowThatHoldsACompilationIsTakenAgain) {
  EXPECT_THAT(Shell("KEYWAY_PROFILE=explain " + kFolder + "launching_program compiles").err,
              testing::AllOf(Mentions("is gemm"), testing::Not(Mentions("autotune"))));
}

TEST(CuptiProgramTest, AWindowGivesWayToTheProgramsOwnSession) {
  EXPECT_EQ(Shell("KEYWAY_PROFILE=explain " + kFolder + "launching_program profiles").out,
            "0 warnings\n");
}

// In each, the library is the fake under another name. A real one would find no driver.
TEST(CuptiProgramTest, FindsTheLibraryThatIsLoadedOrThatPipHasInstalled) {
  const std::string site = TempPath("site");
  ASSERT_TRUE(Succeeds("mkdir -p " + site + "/nvidia/{cu13,cuda_runtime,cuda_cupti}/lib"));
  const auto finds = [&](const std::string& loaded, const std::string& cupti) {
    const Outcome outcome =
        Shell("cp " + kFolder + "libcuda.so.1 " + site + loaded + "; cp " + kFolder +
              "libcuda.so.1 " + site + cupti +
              "; env -u KEYWAY_CUPTI_LIBRARY KEYWAY_PROFILE=table,device=cuda LD_PRELOAD=" + site +
              loaded + " " + kFolder + "launching_program; rm " + site + cupti);
    return outcome.err;
  };
  EXPECT_THAT(finds("/libcupti-1a2b.so.12", "/libcupti-1a2b.so.12"), Mentions("Self CUDA"));
  EXPECT_THAT(finds("/nvidia/cu13/lib/libcudart.so.13", "/nvidia/cu13/lib/libcupti.so.13"),
              Mentions("Self CUDA"));
  EXPECT_THAT(
      finds("/nvidia/cuda_runtime/lib/libcudart.so.12", "/nvidia/cuda_cupti/lib/libcupti.so.12"),
      Mentions("Self CUDA"));

  // With both versions installed, the runtime's own is taken. The other one here is not CUPTI.
  for (const auto& [ours, other] : {std::pair("12", "13"), {"13", "12"}}) {
    const std::string folder = std::string("/both") + ours;
    ASSERT_TRUE(Succeeds("mkdir " + site + folder + "; cp $(ldd " + kFolder +
                         "launching_program | grep -o '/[^ ]*libm[.]so[^ ]*') " + site + folder +
                         "/libcupti.so." + other));
    EXPECT_THAT(finds(folder + "/libcudart.so." + ours, folder + "/libcupti.so." + ours),
                Mentions("Self CUDA"));
  }

  const std::string junk = WriteTempFile("junk.so", std::string(1000, 'x'));
  EXPECT_THAT(Shell("KEYWAY_CUPTI_LIBRARY=" + junk + " KEYWAY_PROFILE=table,device=cuda " +
                    kFolder + "launching_program")
                  .err,
              Mentions("junk.so: invalid ELF header"));
}

}  // namespace
