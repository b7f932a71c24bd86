// Runs a fuzzer's function on its corpus, where every input that once found a fault is kept.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "gtest/gtest.h"
#include "keyway/tests/testing/shell.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

TEST(FuzzTest, TheCorpusPasses) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(CORPUS)) {
    const std::string input = ReadFile(file.path());
    EXPECT_NO_THROW(
        LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size()))
        << file.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}
