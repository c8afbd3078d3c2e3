#include "tasks/folder/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>

namespace pliant {

FolderProgress::FolderProgress(size_t total, size_t earlier)
    : total_(total), done_(earlier), earlier_(earlier), terminal_(isatty(STDERR_FILENO) != 0) {}

std::string FolderProgress::figures(Clock::time_point now) const {
  std::string text = fmt::format("{}/{} pictures", done_, total_);
  const double seconds = std::chrono::duration<double>(now - first_done_).count();
  if (seconds < 1) return text;
  const double rate = static_cast<double>(done_ - earlier_ - 1) / seconds;
  const auto left = static_cast<int64_t>(static_cast<double>(total_ - done_) / rate);
  return fmt::format("{}  {:.1f}/s  {}:{:02}:{:02} left", text, rate, left / 3600, left / 60 % 60, left % 60);
}

void FolderProgress::advance() {
  using namespace std::chrono_literals;
  constexpr size_t kWidth = 32;
  const Clock::time_point now = Clock::now();
  if (done_++ == earlier_) first_done_ = now;
  if (total_ == 1 || (terminal_ ? visible_ && now - last_shown_ < 100ms : now - last_shown_ < 10s)) return;
  last_shown_ = now;
  visible_ = terminal_;
  const std::string bar(kWidth * done_ / total_, '#');
  const std::string line =
      terminal_ ? fmt::format("\r[{:<{}}] {}\x1b[K", bar, kWidth, figures(now)) : figures(now) + "\n";
  std::fputs(line.c_str(), stderr);
}

void FolderProgress::hide() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace pliant
