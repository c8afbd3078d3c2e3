// Times what a labelling tool waits for: a click on a picture that is encoded already, until its mask is on the host.
//   pliant_clicks MODEL [DEVICE]

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>

#include "pliant/segment.h"

namespace {

constexpr int kRounds = 21;

/// Prints the first call apart, since it may compile kernels.
void report(const char* work, const std::function<void()>& call) {
  std::vector<double> times;
  for (int round = 0; round <= kRounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    call();
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin() + 1, times.end());
  fmt::print("  {:32} first {:8.2f} ms, then median {:8.2f} ms, slowest {:8.2f} ms\n", work, times.front(),
             times[1 + kRounds / 2], times.back());
}

void time_clicks(const pliant::Segmenter& segmenter, int width, int height) {
  fmt::print("{}x{}\n", width, height);
  const pliant::Picture picture(width, height);
  pliant::EncodedPicture encoded;
  report("encoding", [&] { encoded = segmenter.encode(picture); });
  pliant::Prompt prompt{.points = {{100, 100}}};
  pliant::Mask mask;
  const auto click = [&] { mask = segmenter.segment(encoded, {prompt}, {.keep_logits = true}).at(0); };
  report("one click", click);
  prompt.points.insert(prompt.points.end(), {{200, 150, false}, {300, 200}});
  prompt.previous = std::make_shared<pliant::Mask>(mask);
  report("three clicks and a previous mask", click);
  report("one more click each time", [&] {
    prompt.points.push_back({10 * static_cast<float>(prompt.points.size()), 50});
    click();
  });
}

}  // namespace

int main(int count, char** words) {
  if (count < 2 || count > 3) {
    std::fputs("usage: pliant_clicks MODEL [DEVICE]\n", stderr);
    return 2;
  }
  try {
    const pliant::Segmenter segmenter(pliant::Model::load(words[1]), {.device = count > 2 ? words[2] : "auto"});
    time_clicks(segmenter, 1280, 720);
    time_clicks(segmenter, 4000, 3000);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
