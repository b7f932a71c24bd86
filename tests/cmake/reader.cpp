// Prints the first event of a trace.

#include <iostream>

#include "keyway/profiler_plugin/profiler.h"
#include "keyway/profiler_plugin/trace_reader.h"

int main(int /*argc*/, char** argv) {
  namespace kp = keyway::profiler;
  std::cout << kp::ReadChromeTrace(argv[1]).events()[0].name() << "\n";
}
