#include "formats/hub/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace pliant::hub {
namespace {

constexpr uint64_t kLeastBytesShown = 1 << 20;

double megabytes(uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

}  // namespace

Progress::Progress(std::string label, uint64_t total, bool enabled)
    : label_(std::move(label)),
      total_(total),
      enabled_(enabled && total >= kLeastBytesShown),
      terminal_(isatty(STDERR_FILENO) != 0) {
  if (enabled_) std::fputs(fmt::format("downloading {} ({:.0f} MB)\n", label_, megabytes(total_)).c_str(), stderr);
}

Progress::~Progress() {
  if (bar_drawn_) std::fputc('\n', stderr);
}

void Progress::show(uint64_t done) {
  if (!enabled_) return;
  if (terminal_) return draw_bar(done);
  const auto quarters = static_cast<int>(4 * done / total_);
  if (quarters > quarters_shown_ && quarters > 0) {
    std::fputs(fmt::format("  {}%\n", 100 * done / total_).c_str(), stderr);
  }
  quarters_shown_ = quarters;
}

void Progress::draw_bar(uint64_t done) {
  constexpr uint64_t kWidth = 32;
  const Clock::time_point now = Clock::now();
  if (!bar_drawn_ || done < first_done_) {
    first_drawn_ = now;
    first_done_ = done;
  } else if (done < total_ && now - last_drawn_ < std::chrono::milliseconds(100)) {
    return;
  }
  bar_drawn_ = true;
  last_drawn_ = now;
  const double seconds = std::chrono::duration<double>(now - first_drawn_).count();
  const std::string line =
      fmt::format("\r  [{:<{}}] {:3}%  {:.0f} MB  {:.1f} MB/s\x1b[K", std::string(kWidth * done / total_, '#'), kWidth,
                  100 * done / total_, megabytes(done), seconds > 0 ? megabytes(done - first_done_) / seconds : 0.0);
  std::fputs(line.c_str(), stderr);
}

}  // namespace pliant::hub
