#include "backends/cuda/device/compiler.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "cuda/compile_all.h"
#include "pliant/error.h"

namespace pliant::testing {
namespace {

using cuda::compile_kernel;
using cuda::DiskCache;

constexpr const char* kSource = "extern \"C\" __global__ void fill(int* out) { *out = 7; }";

class Compiler : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::vector<std::filesystem::path> entries() const { return {std::filesystem::directory_iterator(folder_), {}}; }

  std::string folder_ = ::testing::TempDir() + "pliant_kernels_XXXXXX";
};

TEST_F(Compiler, KeepsOneEntryForEachSourceAndArchitecture) {
  const DiskCache cache(folder_);
  compile_kernel("fill", kSource, 75, cache);
  ASSERT_EQ(entries().size(), 1U);
  cache.write(entries()[0].filename(), "from the cache");
  EXPECT_EQ(compile_kernel("fill", kSource, 75, cache), "from the cache");
  EXPECT_THAT(compile_kernel("fill", kSource, 90, cache), ::testing::StartsWith("\177ELF"));
  EXPECT_EQ(entries().size(), 2U);
}

TEST_F(Compiler, ReplacesADamagedEntry) {
  const DiskCache cache(folder_);
  const std::string image = compile_kernel("fill", kSource, 75, cache);
  const std::filesystem::path entry = entries().at(0);
  for (const size_t size : {size_t{0}, size_t{10}, image.size() / 2}) {
    std::filesystem::resize_file(entry, size);
    EXPECT_EQ(compile_kernel("fill", kSource, 75, cache), image);
    EXPECT_EQ(cache.read(entry.filename()), image);
  }
}

TEST_F(Compiler, WorksWhereNothingCanBeWritten) {
  std::ofstream(folder_ + "/file") << "not a folder";
  EXPECT_FALSE(compile_kernel("fill", kSource, 75, DiskCache(folder_ + "/file/cache")).empty());
}

TEST_F(Compiler, GivesPtxForAGpuNewerThanItKnows) {
  EXPECT_THAT(compile_kernel("fill", kSource, 990, DiskCache("")), ::testing::HasSubstr(".entry fill"));
}

TEST_F(Compiler, ReportsTheCompilersOwnWords) {
  EXPECT_THAT([] { compile_kernel("broken", "int x = nothing;", 75, DiskCache("")); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("\"nothing\" is undefined")));
}

}  // namespace
}  // namespace pliant::testing
