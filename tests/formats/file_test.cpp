#include "base/file.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "support/scratch.h"

namespace pliant::testing {
namespace {

using ::testing::HasSubstr;
using namespace std::string_literals;
namespace fs = std::filesystem;

TEST(File, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const Scratch scratch;
  const std::string path = scratch.write("out", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = complaint([&] { write_file(path, std::string(1000, 'x')); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(message, HasSubstr("cannot write " + path));
  EXPECT_EQ(read_text(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path("")), {}), 1);
}

TEST(File, WritesThroughALink) {
  const Scratch scratch;
  fs::create_symlink(scratch.write("target", "old"), scratch.path("link"));
  write_file(scratch.path("link"), "new");
  EXPECT_EQ(read_text(scratch.path("target")), "new");
}

TEST(File, ReadsAPipe) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reading(ends[0]);
  write_all(Descriptor(ends[1]).get(), "piped", "the pipe");
  EXPECT_EQ(MappedFile::open("/dev/fd/" + std::to_string(reading.get()))->bytes(), "piped");
}

TEST(File, TextIsTheSameInEveryUnicodeEncoding) {
  const Scratch scratch;
  for (const std::string& bytes : {"a\u00e9\U0001F600"s, "\uFEFFa\u00e9\U0001F600"s,
                                   "\xFF\xFE\x61\0\xE9\0\x3D\xD8\0\xDE"s, "\xFE\xFF\0\x61\0\xE9\xD8\x3D\xDE\0"s}) {
    EXPECT_EQ(read_text(scratch.write("text", bytes)), "a\u00e9\U0001F600");
  }
}

}  // namespace
}  // namespace pliant::testing
