#include "tasks/segment/previous_mask.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fail_again.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/config.h"
#include "formats/identify.h"
#include "formats/npy.h"
#include "tasks/segment/mask_picture.h"

namespace pliant {
namespace {

/// About what SAM itself gives well inside an object, and the opposite outside it.
constexpr float kSureLogit = 8;
constexpr int kSamplesInALogit = 4;

/// For each sample along one axis of the frame that falls on the picture, its pixel.
std::vector<int> sampled_pixels(int pixels, int scaled, int frame, int64_t side) {
  const double step = static_cast<double>(frame) / static_cast<double>(side * kSamplesInALogit) * pixels / scaled;
  std::vector<int> sampled;
  for (int i = 0; i < side * kSamplesInALogit && (i + 0.5) * step < pixels; ++i) {
    sampled.push_back(static_cast<int>((i + 0.5) * step));
  }
  return sampled;
}

Tensor logits_from_pixels(const Mask& mask, const Frame& frame, int64_t side) {
  constexpr float kShare = 2 * kSureLogit / (kSamplesInALogit * kSamplesInALogit);
  const std::vector<uint8_t> pixels = mask.pixels();
  const std::vector<int> columns = sampled_pixels(mask.width, frame.scaled_width(), frame.side(), side);
  const std::vector<int> rows = sampled_pixels(mask.height, frame.scaled_height(), frame.side(), side);
  Tensor tensor(DType::kF32, {side, side});
  const std::span<float> logits = tensor.values<float>();
  std::ranges::fill(logits, -kSureLogit);
  for (size_t y = 0; y < rows.size(); ++y) {
    const uint8_t* row = &pixels[static_cast<size_t>(rows[y]) * mask.width];
    for (size_t x = 0; x < columns.size(); ++x) {
      if (row[columns[x]] != 0) logits[y / kSamplesInALogit * side + x / kSamplesInALogit] += kShare;
    }
  }
  return tensor;
}

std::vector<Mask> masks_of(const Tensor& array, const std::string& path) {
  const Shape& shape = array.shape();
  if (!is_float(array.type()) || shape.size() < 2 || array.count() == 0 || shape.back() != shape[shape.size() - 2]) {
    fail("expected square logits in {}, such as float32 1x256x256, but found {} {}", path, name_of(array.type()),
         to_string(shape));
  }
  const Tensor logits = array.converted(DType::kF32);
  const int64_t plane = shape.back() * shape.back();
  std::vector<Mask> masks;
  for (auto first = logits.values<float>().begin(); first != logits.values<float>().end(); first += plane) {
    masks.push_back({.logits = Tensor::of<float>({shape.back(), shape.back()}, {first, first + plane})});
  }
  return masks;
}

std::vector<Mask> masks_in_json(const std::string& path) {
  const nlohmann::json root = parse_json_object(read_text(path), path);
  std::vector<Mask> masks;
  try {
    for (const nlohmann::json& entry : root.at("masks")) {
      const nlohmann::json& rle = entry.at("rle");
      masks.push_back(
          Mask::from_coco_counts(rle.at("size").at(1), rle.at("size").at(0), rle.at("counts").get<std::string>()));
    }
  } catch (const nlohmann::json::exception&) {
    fail(R"(expected a line of 'pliant segment --json' in {}, with "masks": [{{"rle": {{"size", "counts"}}}}, ...])",
         path);
  } catch (const Error& error) {
    fail_again(error, "{}: {}", path, error.what());
  }
  return masks;
}

}  // namespace

Tensor logits_of(const Mask& mask, const Frame& frame, int64_t side) {
  if (mask.logits.shape() == Shape{side, side}) return mask.logits.converted(DType::kF32);
  if (mask.runs.empty()) {
    fail("expected a previous mask's logits to be {0}x{0}, but found {1}", side, to_string(mask.logits.shape()));
  }
  return logits_from_pixels(mask, frame, side);
}

std::vector<Mask> read_masks(const std::string& path) {
  const auto file = MappedFile::open(path);
  const FileKind kind = identify(file->bytes());
  if (kind == FileKind::kNpy) return masks_of(decode_npy(file->bytes(), path), path);
  if (kind == FileKind::kJson || extension_of(path).starts_with("json")) return masks_in_json(path);
  Mask mask = decode_mask_picture(file->bytes(), path);
  if (mask.area == 0) log(LogLevel::kWarning, "the mask {} is empty: all of it is black", path);
  return {std::move(mask)};
}

}  // namespace pliant
