#include "tasks/segment/upsampler.h"

#include <algorithm>
#include <bit>

#include "base/rounding.h"
#include "graph/builder.h"
#include "graph/model_data.h"
#include "tasks/segment/run_writer.h"

namespace pliant {
namespace {

constexpr int64_t kTaps = std::tuple_size_v<decltype(MaskTracer::Taps::at)>;
/// Pixels in a word of the result. Both axes are padded to whole words, so one set of kernels serves every picture.
constexpr int64_t kWord = 32;
constexpr int64_t kMostPixelsInACall = int64_t{1} << 27;

/// Resamples `axis` of `x`. Each tap's positions and weights are first given the `shape` that they are used in.
std::string resample(GraphBuilder& net, const std::string& x, int64_t axis, const std::string& taps,
                     const Shape& positions_shape, const Shape& weights_shape) {
  constexpr int64_t kOnnxInt32 = 6;
  const auto table = [&](int64_t row, const Shape& shape) {
    return net.op("Reshape", {net.op("Gather", {taps, net.integer(row)}), net.integers(shape)});
  };
  std::string sum;
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    const std::string positions = net.op("Cast", {table(tap, positions_shape)}, {{"to", kOnnxInt32}});
    const std::string term =
        net.op("Mul", {net.op("Gather", {x, positions}, {{"axis", axis}}), table(kTaps + tap, weights_shape)});
    sum = sum.empty() ? term : net.op("Add", {sum, term});
  }
  return sum;
}

/// bits [chosen, columns, words down], the top pixel in the lowest bit.
Model upsampling_model(int64_t side) {
  GraphBuilder net("upsampler");
  const std::string logits = net.input("logits", DType::kF32, {"planes", side, side});
  const std::string chosen = net.input("chosen", DType::kI64, {"masks"});
  const std::string columns = net.input("columns", DType::kF32, {2 * kTaps, "words_across", kWord});
  const std::string rows = net.input("rows", DType::kF32, {2 * kTaps, "words_down", kWord});
  const std::string threshold = net.input("threshold", DType::kF32, {1});

  std::string x = net.op("Transpose", {net.op("Gather", {logits, chosen})}, {{"perm", Shape{0, 2, 1}}});
  x = resample(net, x, 1, columns, {-1}, {-1, 1});
  x = resample(net, x, 2, rows, {-1, kWord}, {-1, kWord});
  std::vector<int32_t> powers;
  for (int bit = 0; bit < kWord; ++bit) powers.push_back(static_cast<int32_t>(1U << bit));
  const std::string bits =
      net.op("Where", {net.op("Greater", {x, threshold}), net.constant(Tensor::of({kWord}, powers)),
                       net.constant(Tensor::of<int32_t>({}, {0}))});
  net.output("bits", net.op("ReduceSum", {bits, net.integers({3})}, {{"keepdims", int64_t{0}}}), DType::kI32);
  return Model(
      std::make_shared<ModelData>(ModelData{.source = "the mask upsampler", .graphs = {std::move(net).finish()}}));
}

Tensor table_of(const std::vector<MaskTracer::Taps>& taps) {
  const int64_t words = divide_up(std::ssize(taps), kWord);
  Tensor table(DType::kF32, {2 * kTaps, words, kWord});
  const std::span<float> values = table.values<float>();
  std::ranges::fill(values, 0.0F);
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    for (size_t i = 0; i < taps.size(); ++i) {
      values[tap * words * kWord + i] = static_cast<float>(taps[i].at[tap]);
      values[(kTaps + tap) * words * kWord + i] = taps[i].weights[tap];
    }
  }
  return table;
}

Mask mask_from(std::span<const int32_t> bits, int width, int height, int64_t words) {
  RunWriter writer(width, height);
  for (int x = 0; x < width; ++x) {
    int top = -1;  // of the stretch that is open
    for (int64_t word = 0; word < words; ++word) {
      const auto pixels = static_cast<uint32_t>(bits[x * words + word]);
      for (uint32_t edges = pixels ^ (pixels << 1 | (top >= 0 ? 1 : 0)); edges != 0; edges &= edges - 1) {
        const int y = static_cast<int>(word * kWord) + std::countr_zero(edges);
        if (y >= height) break;
        if (top >= 0) writer.add(x, top, y);
        top = top >= 0 ? -1 : y;
      }
    }
    if (top >= 0) writer.add(x, top, height);
  }
  return std::move(writer).finish();
}

}  // namespace

Upsampler::Upsampler(const std::string& device, int64_t logits_side)
    : logits_side_(logits_side),
      engine_(upsampling_model(logits_side), {.device = device, .precision = Precision::kFp32}) {}

std::vector<Mask> Upsampler::trace(const MaskTracer& tracer, const Tensor& logits, std::span<const int64_t> chosen,
                                   float threshold) const {
  const auto width = static_cast<int>(tracer.columns().size());
  const auto height = static_cast<int>(tracer.rows().size());
  Tensors inputs{{"logits", logits},
                 {"columns", table_of(tracer.columns())},
                 {"rows", table_of(tracer.rows())},
                 {"threshold", Tensor::of<float>({1}, {threshold})}};
  const auto step = std::max<size_t>(1, kMostPixelsInACall / (width * std::max<int64_t>(height, logits_side_)));
  std::vector<Mask> masks;
  for (size_t first = 0; first < chosen.size(); first += step) {
    const std::span<const int64_t> part = chosen.subspan(first, std::min(step, chosen.size() - first));
    inputs["chosen"] = Tensor::of<int64_t>({std::ssize(part)}, {part.begin(), part.end()});
    const Tensor bits = engine_.run(inputs).at("bits");
    const int64_t words = bits.shape()[2];
    for (size_t i = 0; i < part.size(); ++i) {
      masks.push_back(mask_from(bits.values<int32_t>().subspan(i * bits.shape()[1] * words), width, height, words));
    }
  }
  return masks;
}

}  // namespace pliant
