#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "pliant/error.h"

namespace pliant::testing {

/// A folder that lasts as long as one test.
class Scratch {
 public:
  Scratch() : folder_(::testing::TempDir() + "pliant-XXXXXX") { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    std::filesystem::remove(path(name));  // an earlier version may still be mapped
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

 private:
  std::string folder_;
};

/// The message of the kBadInput error that `work` throws, or "no error".
template <typename Work>
std::string complaint(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kBadInput) << error.what();
    return error.what();
  }
  return "no error";
}

/// Gives `read` copies of `bytes` with a few bytes changed. It may throw Error, but nothing else, and must not crash.
/// Returns how many it refused.
template <typename Read>
int refusals_of_damaged(const std::string& bytes, int rounds, const Read& read) {
  std::mt19937 random(1);
  int refusals = 0;
  for (int round = 0; round < rounds; ++round) {
    std::string damaged = bytes;
    for (int i = 0; i <= round % 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    refusals += complaint([&] { read(damaged); }) != "no error" ? 1 : 0;
  }
  return refusals;
}

}  // namespace pliant::testing
