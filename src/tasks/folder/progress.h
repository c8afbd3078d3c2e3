#pragma once

#include <chrono>
#include <string>

namespace pliant {

/// How far a run over pictures is, on standard error: a bar on a terminal, and a line now and then elsewhere.
/// A lone picture shows nothing.
class FolderProgress {
 public:
  /// `earlier` pictures of the `total` were done by another run, and do not count towards the speed.
  FolderProgress(size_t total, size_t earlier);
  FolderProgress(const FolderProgress&) = delete;
  FolderProgress& operator=(const FolderProgress&) = delete;
  ~FolderProgress() { hide(); }

  /// Counts one more picture.
  void advance();
  /// Makes room for other text.
  void hide();

 private:
  using Clock = std::chrono::steady_clock;

  std::string figures(Clock::time_point now) const;

  size_t total_;
  size_t done_;
  size_t earlier_;
  bool terminal_;
  bool visible_ = false;
  /// When the first picture was done, and so the model was ready.
  Clock::time_point first_done_;
  Clock::time_point last_shown_ = Clock::now();
};

}  // namespace pliant
