#ifndef KEYWAY_PROFILER_PLUGIN_TORCH_SELF_TEST_H_
#define KEYWAY_PROFILER_PLUGIN_TORCH_SELF_TEST_H_

namespace keyway::pytorch {

// Runs one small operator under a callback on this thread, and throws keyway::Error unless its name
// and inputs read back as they were given. Call it before the real hook is in place.
void RunSelfTest();

}  // namespace keyway::pytorch

#endif  // KEYWAY_PROFILER_PLUGIN_TORCH_SELF_TEST_H_
