#include "serve/label/outliner.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "base/start_thread.h"
#include "serve/status.h"
#include "tasks/folder/outline.h"
#include "tasks/segment/prompts.h"

namespace pliant::serve {
namespace {

constexpr ptrdiff_t kPicturesAhead = 7;
/// Encoding takes every core for seconds. It gives way to the page and its clicks, the more so if nobody waits for it.
constexpr int kWantedNiceness = 6;
constexpr int kAheadNiceness = 14;
/// SAM sees every picture at this size. A larger mask would cost time and hold no more detail, and a smaller one has
/// steps.
constexpr double kLongestMaskSide = 1024;
/// A square's outline may stray by a thousandth of its length, which leaves few enough vertices to edit by hand.
constexpr double kCoarseness = 0.004;
/// Parts smaller than this share of the parts' mean area are crumbs.
constexpr double kCrumbShare = 0.2;

/// On Linux this holds for the calling thread alone, and for the back end's threads that it goes on to start.
void give_way(int niceness) {
  const auto self = static_cast<id_t>(gettid());
  setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + niceness);
}

void scale_prompt(Prompt& prompt, double across, double down, const EncodedPicture& picture) {
  const auto x = [&](float value) { return static_cast<float>(std::min<double>(value * across, picture.width)); };
  const auto y = [&](float value) { return static_cast<float>(std::min<double>(value * down, picture.height)); };
  for (Point& point : prompt.points) point = {x(point.x), y(point.y), point.inside};
  if (prompt.box) prompt.box = Box{x(prompt.box->x1), y(prompt.box->y1), x(prompt.box->x2), y(prompt.box->y2)};
}

std::vector<Outline> parts_of(const Mask& mask, double across, double down) {
  std::vector<Outline> parts;
  double total = 0;
  for (const Polygon& polygon : outlines_of(mask, kCoarseness))
    total += area_of(parts.emplace_back(scaled(polygon, across, down)));
  const double least = kCrumbShare * total / static_cast<double>(std::max<size_t>(parts.size(), 1));
  std::erase_if(parts, [&](const Outline& part) { return area_of(part) < least; });
  return parts;
}

}  // namespace

Outliner::Outliner(const LabelFolder& folder, DecodedPictures& pictures, std::function<Segmenter()> open)
    : folder_(folder),
      pictures_(pictures),
      segmenter_(std::move(open)),
      wanted_thread_(start_thread([this](const std::stop_token& stop) { encode_wanted(stop); })),
      ahead_thread_(start_thread([this](const std::stop_token& stop) { encode_ahead(stop); })) {}

Readiness Outliner::look_at(const std::string& picture, std::chrono::milliseconds patience) {
  const std::vector<std::string> all = folder_.pictures();
  const auto here = std::ranges::find(all, picture);
  std::unique_lock lock(mutex_);
  ahead_.clear();
  if (here != all.end()) ahead_.assign(here + 1, here + std::min(kPicturesAhead + 1, all.end() - here));
  if (failed_ != picture) wanted_ = is_encoded(picture) ? "" : picture;
  changed_.notify_all();
  changed_.wait_for(lock, patience, [&] { return failed_ == picture || is_encoded(picture); });
  if (is_encoded(picture)) return {"ready"};
  if (failed_ != picture) return {segmenter_.is_made() ? "encoding" : "loading"};
  failed_.clear();
  return {"failed", problem_};
}

std::string Outliner::try_to_encode(const std::string& picture, bool is_wanted) {
  try {
    const Segmenter& segmenter = segmenter_.get();
    embeddings_.find_or_encode(pictures_.key_of(picture), [&] {
      // Pictures that are not on the screen must not push out those that are.
      EncodedPicture encoded =
          is_wanted ? segmenter.encode(*pictures_.get(picture)) : segmenter.encode(folder_.load_picture(picture));
      // The decoder's first call prepares its kernels, which the first click should not wait for.
      std::call_once(warm_, [&] { segmenter.segment(encoded, {Prompt{.points = {Point()}}}); });
      return encoded;
    });
    return "";
  } catch (...) {
    return failure_of(std::current_exception()).message;
  }
}

void Outliner::encode_wanted(const std::stop_token& stop) {
  give_way(kWantedNiceness);
  std::unique_lock lock(mutex_);
  while (true) {
    // Waiting for the other thread's picture here would hold up the next one that is wanted.
    changed_.wait(lock, stop, [&] { return !wanted_.empty() && wanted_ != being_encoded_ahead_; });
    if (stop.stop_requested()) return;
    const std::string picture = wanted_;
    lock.unlock();
    const std::string problem = try_to_encode(picture, /*is_wanted=*/true);
    if (!problem.empty()) log(LogLevel::kWarning, "cannot outline by clicking in {}: {}", picture, problem);
    lock.lock();
    failed_ = problem.empty() ? "" : picture;
    problem_ = problem;
    if (wanted_ == picture) wanted_.clear();
    changed_.notify_all();
  }
}

void Outliner::encode_ahead(const std::stop_token& stop) {
  give_way(kAheadNiceness);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, stop, [&] { return wanted_.empty() && !ahead_.empty() && segmenter_.is_made(); });
    if (stop.stop_requested()) return;
    const std::string picture = being_encoded_ahead_ = ahead_.front();
    ahead_.pop_front();
    lock.unlock();
    try_to_encode(picture, /*is_wanted=*/false);  // a failure comes again, and is told, when the picture is opened
    lock.lock();
    being_encoded_ahead_.clear();
    changed_.notify_all();
  }
}

std::vector<std::vector<Outline>> Outliner::outline(const std::string& picture, std::vector<Prompt> prompts) {
  const Segmenter& segmenter = segmenter_.get();
  const EmbeddingCache::Embedding whole =
      embeddings_.find_or_encode(pictures_.key_of(picture), [&] { return segmenter.encode(*pictures_.get(picture)); });
  prompts = fit_prompts(std::move(prompts), whole->width, whole->height);

  const double scale = kLongestMaskSide / std::max(whole->width, whole->height);
  EncodedPicture framed = *whole;
  framed.width = std::max(1, static_cast<int>(std::lround(whole->width * scale)));
  framed.height = std::max(1, static_cast<int>(std::lround(whole->height * scale)));
  const double across = static_cast<double>(whole->width) / framed.width;
  const double down = static_cast<double>(whole->height) / framed.height;
  for (Prompt& prompt : prompts) scale_prompt(prompt, 1 / across, 1 / down, framed);

  std::vector<std::vector<Outline>> objects;
  for (const Mask& mask : segmenter.segment(framed, prompts)) objects.push_back(parts_of(mask, across, down));
  return objects;
}

}  // namespace pliant::serve
