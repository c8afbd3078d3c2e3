#include "tasks/picture/feed.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>

#include "base/fail.h"
#include "runtime/backend.h"

namespace pliant {
namespace {

void read_channels(const Config& config, std::string_view key, std::array<float, 3>& channels) {
  const std::vector<double> values = config.reals(key, {channels.begin(), channels.end()});
  if (values.size() != channels.size()) {
    fail("in {}, '{}' must have 3 numbers, not {}", config.name(), key, values.size());
  }
  std::ranges::transform(values, channels.begin(), [](double value) { return static_cast<float>(value); });
}

PixelFormat format_of(const FeedRecipe& recipe) {
  if (recipe.type != DType::kF32 && recipe.type != DType::kF16 && recipe.type != DType::kU8) {
    fail("a picture can be given to a model as float32, float16 or uint8, not as {}", name_of(recipe.type));
  }
  const size_t bytes = size_of(recipe.type);
  PixelFormat format{{}, static_cast<int>(bytes), recipe.blue_first, recipe.channels_last};
  const auto& [scale, mean, deviation] = recipe.normalisation;
  for (size_t channel = 0; channel < Picture::kChannels; ++channel) {
    std::vector<float> values(PixelFormat::kPadding);
    std::iota(values.begin(), values.end(), 0.0F);
    if (recipe.padding) values.push_back((*recipe.padding)[channel]);
    for (float& value : values) value = (value * scale - mean[channel]) / deviation[channel];
    const Tensor stored = Tensor::of({std::ssize(values)}, values).converted(recipe.type);
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&format.elements[channel][i], static_cast<const char*>(stored.data()) + i * bytes, bytes);
    }
  }
  return format;
}

ResampleJob job_for(const Picture& picture, Placement place, Resampling resampling) {
  if (place.width < 1 || place.height < 1 || place.left < 0 || place.top < 0 ||
      place.width > place.canvas_width - place.left || place.height > place.canvas_height - place.top) {
    fail("a picture of {}x{} at ({}, {}) does not lie on a canvas of {}x{}", place.width, place.height, place.left,
         place.top, place.canvas_width, place.canvas_height);
  }
  int width = picture.width();
  int height = picture.height();
  const bool transposed = filters_columns_first(resampling, width - place.width, height - place.height);
  if (transposed) {
    std::swap(width, height);
    place = {place.height, place.width, place.canvas_height, place.canvas_width, place.top, place.left};
  }
  return {.pixels = picture.bytes().data(),
          .width = width,
          .height = height,
          .across = filter_across(resampling, width, place.width),
          .down = filter_down(resampling, height, place.height),
          .canvas_width = place.canvas_width,
          .canvas_height = place.canvas_height,
          .left = place.left,
          .top = place.top,
          .transposed = transposed};
}

}  // namespace

Normalisation Normalisation::from(const Config& config, const Normalisation& defaults) {
  Normalisation result = defaults;
  result.scale = config.flag("do_rescale", true) ? static_cast<float>(config.real("rescale_factor", result.scale)) : 1;
  if (!config.flag("do_normalize", true)) return scaling(result.scale);
  read_channels(config, "image_mean", result.mean);
  read_channels(config, "image_std", result.deviation);
  if (std::ranges::min(result.deviation) <= 0) fail("in {}, 'image_std' must be positive", config.name());
  return result;
}

Picture Picture::resized(int width, int height) const {
  Picture result(width, height);
  Resampler resampler(
      format_of({.normalisation = Normalisation::scaling(1), .channels_last = true, .type = DType::kU8}));
  resampler.start(job_for(*this, {width, height}, Resampling::kPillowBilinear), result.bytes().data());
  return result;
}

struct PictureFeed::State {
  FeedRecipe recipe;
  std::shared_ptr<Backend> backend;
  std::mutex resampling;
  std::unique_ptr<Resampler> resampler;
  /// Memory of tensors that are gone, by size. On a GPU, allocating and freeing would wait for other work.
  std::mutex pooling;
  std::multimap<size_t, std::shared_ptr<void>> idle;
};

// Every back end but a GPU's leaves the work to the host, and the reference one starts no threads.
PictureFeed::PictureFeed(const Engine& engine, const FeedRecipe& recipe) : state_(std::make_shared<State>()) {
  state_->recipe = recipe;
  state_->backend = open_backend(engine.device().starts_with("cuda") ? engine.device() : "reference");
  state_->resampler = state_->backend->make_resampler(format_of(recipe));
}

std::shared_ptr<void> PictureFeed::lend(size_t bytes) const {
  std::unique_lock lock(state_->pooling);
  auto& idle = state_->idle;
  std::pair<size_t, std::shared_ptr<void>> block{std::bit_ceil(bytes), nullptr};
  if (const auto fitting = idle.lower_bound(bytes); fitting != idle.end()) {
    block = *fitting;
    idle.erase(fitting);
  } else if (!idle.empty()) {
    idle.erase(idle.begin());  // so that there are never more blocks than tensors at once
  }
  lock.unlock();
  if (!block.second) block.second = state_->backend->allocate(block.first);
  return {block.second.get(), [state = state_, block](void*) {
            const std::lock_guard returning(state->pooling);
            state->idle.insert(block);
          }};
}

Tensor PictureFeed::operator()(const Picture& picture, const Placement& placement) const {
  return (*this)({&picture, 1}, {&placement, 1});
}

Tensor PictureFeed::operator()(std::span<const Picture> pictures, std::span<const Placement> placements) const {
  if (pictures.empty() || pictures.size() != placements.size()) {
    fail("a batch of {} pictures cannot have {} placements", pictures.size(), placements.size());
  }
  const FeedRecipe& recipe = state_->recipe;
  const int64_t width = placements[0].canvas_width;
  const int64_t height = placements[0].canvas_height;
  if (std::max(width, height) > Picture::kLongestSide || width * height > Picture::kMostPixels) {
    fail("a model's input of {}x{} pixels is too large", width, height);
  }
  std::vector<ResampleJob> jobs;
  for (size_t i = 0; i < pictures.size(); ++i) {
    if (placements[i].canvas_width != width || placements[i].canvas_height != height) {
      fail("the pictures of a batch need one canvas, not {}x{} and {}x{}", width, height, placements[i].canvas_width,
           placements[i].canvas_height);
    }
    jobs.push_back(job_for(pictures[i], placements[i], recipe.resampling));
  }

  const size_t canvas_bytes = static_cast<size_t>(width * height) * Picture::kChannels * size_of(recipe.type);
  const std::shared_ptr<void> memory = lend(canvas_bytes * jobs.size());
  const std::lock_guard lock(state_->resampling);
  for (size_t i = 0; i < jobs.size(); ++i) {
    state_->resampler->start(jobs[i], static_cast<char*>(memory.get()) + i * canvas_bytes);
  }
  state_->resampler->finish();
  const int64_t count = std::ssize(jobs);
  return {recipe.type,
          recipe.channels_last ? Shape{count, height, width, Picture::kChannels}
                               : Shape{count, Picture::kChannels, height, width},
          memory.get(), memory, state_->backend->location()};
}

}  // namespace pliant
