// Trains the spiral model through the dispatcher, and profiles its last steps.

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_format.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/spirals.h"
#include "keyway/profiler_plugin/profiler.h"

ABSL_FLAG(int, steps, 300, "How many steps to train for. The last ten are profiled.");
ABSL_FLAG(std::string, trace, "", "Write a trace for Perfetto to this .json or .json.gz file.");
ABSL_FLAG(int, rank, 0, "The rank to put in the trace.");
ABSL_FLAG(bool, stacks, false, "Record C++ stacks too, for the trace.");
ABSL_FLAG(bool, autocast, false, "Round the layers' inputs to bfloat16.");
ABSL_FLAG(bool, log, false, "Print every call.");
ABSL_FLAG(bool, cuda, false, "Train on the GPU. Only train_cuda has that backend.");

namespace {

namespace kp = keyway::profiler;

kp::Options ProfilerOptions(int steps) {
  kp::Options options;
  options.record_shapes = true;
  options.with_flops = true;
  options.profile_memory = true;
  options.with_stack = absl::GetFlag(FLAGS_stacks);
  options.device = absl::GetFlag(FLAGS_cuda) ? "cuda" : "";
  kp::Schedule& schedule = options.schedule.emplace();
  schedule.active = std::min(steps, 10);
  schedule.warmup = std::min(steps - schedule.active, 1);
  schedule.wait = steps - schedule.active - schedule.warmup;
  schedule.repeat = 1;
  return options;
}

void Train(int steps) {
  keyway::KeySet modes;
  if (absl::GetFlag(FLAGS_autocast)) modes |= tinynet::kAutocast;
  if (absl::GetFlag(FLAGS_log)) modes |= tinynet::kLogging;
  const keyway::IncludeKeys included(modes);
  tinynet::SpiralModel model({absl::GetFlag(FLAGS_cuda) ? tinynet::kCuda : tinynet::kCpu});

  kp::Session session(ProfilerOptions(steps));
  for (int step = 1; step <= steps; ++step) {
    const tinynet::Tensor loss = model.TrainStep();
    session.Step();
    if (step % 50 != 0 && step != steps) continue;
    absl::PrintF("step %4d  loss %.4f  accuracy %.1f%%\n", step, tinynet::ToValues(loss)[0],
                 100 * model.Accuracy());
    std::cout << std::flush;
  }
  const kp::Profile profile = session.Stop();

  kp::Summary summary = kp::KeyAverages(profile);
  summary.SortBy("cpu_total_us");
  std::cout << "\n"
            << kp::FormatTable(summary) << "\n"
            << kp::FormatExplanation(kp::Explain(profile));

  if (const std::string name = absl::GetFlag(FLAGS_trace); !name.empty()) {
    // `bazel run` changes the working directory, and puts the user's own in this variable.
    const char* const folder =
        std::getenv("BUILD_WORKING_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
    const std::string path = std::filesystem::path(folder != nullptr ? folder : "") / name;
    kp::TraceOptions options;
    options.rank = absl::GetFlag(FLAGS_rank);
    kp::ExportChromeTrace(profile, path, options);
    std::cout << "Wrote " << path << "\n";
  }
}

}  // namespace

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Trains a small network, and prints its profile.");
  if (absl::ParseCommandLine(argc, argv).size() > 1 || absl::GetFlag(FLAGS_steps) < 1) {
    std::cerr << "train takes only flags, and --steps must be at least 1. See --help.\n";
    return 2;
  }
  try {
    Train(absl::GetFlag(FLAGS_steps));
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
