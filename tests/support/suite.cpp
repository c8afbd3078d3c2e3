#include "support/suite.h"

#include <algorithm>
#include <stdexcept>

namespace pliant::testing {
namespace {

using Names = std::vector<std::string>;
constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

Names residual_network(Network& n) {
  std::string x = n.op("Relu", {n.conv(n.image(3), 3, 16, 7, 2)});
  x = n.op("MaxPool", {x}, {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
  const std::string branch = n.conv(n.op("Relu", {n.conv(x, 16, 24, 3, 2)}), 24, 64, 1);
  x = n.op("Relu", {n.op("Add", {branch, n.conv(x, 16, 64, 1, 2)})});
  const std::string pooled = n.op("Flatten", {n.op("GlobalAveragePool", {x})});
  return {n.op("Gemm", {pooled, n.random({10, 64}, 0.1F), n.random({10})}, {{"transB", 1}})};
}

Names feature_pyramid(Network& n) {
  const auto layer = [&](const std::string& x, int64_t in, int64_t out, int64_t kernel, int64_t stride) {
    return n.op("LeakyRelu", {n.conv(x, in, out, kernel, stride)}, {{"alpha", 0.1F}});
  };
  std::string fine = layer(n.image(3), 3, 16, 3, 1);
  fine = n.op("Add", {fine, layer(layer(fine, 16, 8, 1, 1), 8, 16, 3, 1)});
  const std::string coarse = layer(fine, 16, 32, 3, 2);
  const std::string enlarged =
      n.op("Resize", {layer(coarse, 32, 8, 1, 1), "", n.constant(Tensor::of<float>({4}, {1, 1, 2, 2}))},
           {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  return {n.conv(coarse, 32, 21, 1), n.conv(n.op("Concat", {enlarged, fine}, {{"axis", 1}}), 24, 21, 1)};
}

Names mobile_block(Network& n) {
  const auto silu = [&](const std::string& x) { return n.op("Mul", {x, n.op("Sigmoid", {x})}); };
  std::string x = silu(n.conv(n.image(8), 8, 32, 1));
  x = n.op("HardSwish", {n.conv(x, 32, 32, 3, 2, 32)});
  x = n.op("Mul", {x, n.op("Sigmoid", {n.conv(n.op("GlobalAveragePool", {x}), 32, 32, 1)})});
  x = n.conv(n.conv(x, 32, 32, 5, 1, 32), 32, 64, 1, 1, 2);
  const std::string variance = n.op("Exp", {n.random({64})});
  return {n.op("BatchNormalization", {x, n.random({64}), n.random({64}), n.random({64}), variance})};
}

Names odd_convolutions(Network& n) {
  const std::string x = n.image(6);
  const std::string dilated = n.op("Conv", {x, n.random({5, 6, 3, 2}, 0.2F)},
                                   {{"dilations", Ints{2, 1}}, {"pads", Ints{2, 0, 1, 1}}, {"strides", Ints{1, 2}}});
  const std::string same = n.op("Conv", {x, n.random({9, 2, 3, 3}, 0.2F)},
                                {{"auto_pad", "SAME_UPPER"}, {"strides", Ints{2, 2}}, {"group", 3}});
  const std::string line = n.op("Conv", {n.reshape(x, {0, 0, -1}), n.random({8, 6, 5}, 0.2F)});
  const std::string volume = n.op("Conv", {n.op("Unsqueeze", {x, n.integers({1})}), n.random({4, 1, 2, 3, 3}, 0.2F)});
  const std::string spread =
      n.op("ConvTranspose", {x, n.random({6, 4, 3, 3}, 0.2F)}, {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
  return {dilated, same, line, volume, spread};
}

Names upscaling(Network& n) {
  const auto twice = [&](const std::string& x, int64_t in, int64_t out) {
    return n.op("ConvTranspose", {x, n.random({in, out, 2, 2}, 0.2F), n.random({out})}, {{"strides", Ints{2, 2}}});
  };
  const std::string rows = n.layer_norm(n.transpose(twice(n.image(32), 32, 16), {0, 2, 3, 1}), 16);
  const std::string pixels = n.gelu(twice(n.gelu(n.transpose(rows, {0, 3, 1, 2})), 16, 8));
  const std::string mixers = n.input("mixers", DType::kF32, {"batch", 3, 8});
  return {n.slice(n.op("MatMul", {mixers, n.reshape(pixels, {0, 0, -1})}), 1, 0, 1)};
}

Names transformer_block(Network& n) {
  std::string x = n.op("Conv", {n.image(3), n.random({64, 3, 4, 4}, 0.15F), n.random({64})}, {{"strides", Ints{4, 4}}});
  x = n.transpose(n.reshape(x, {0, 0, -1}), {0, 2, 1});
  const Names qkv = n.op_with_outputs("Split", 3, {n.linear(n.layer_norm(x, 64), 64, 384)}, {{"axis", 2}});
  x = n.op("Add", {x, n.linear(n.attention(qkv[0], qkv[1], qkv[2], 2, 64), 128, 64)});
  return {n.op("Add", {x, n.linear(n.gelu(n.linear(n.layer_norm(x, 64), 64, 96)), 96, 64)})};
}

Names masked_cross_attention(Network& n) {
  const std::string x = n.tokens(32);
  const std::string memory = n.input("memory", DType::kF32, {"batch", "keys", 32});
  const std::string keep = n.op("Greater", {n.slice(memory, 2, 0, 1), n.scalar(-1)});
  const std::string mask = n.reshape(n.op("Where", {keep, n.scalar(0), n.scalar(-3e38F)}), {0, 1, 1, -1});
  const std::string mixed =
      n.attention(n.linear(x, 32, 32), n.linear(memory, 32, 32), n.linear(memory, 32, 32), 2, 16, mask);
  return {n.layer_norm(n.op("Add", {x, n.linear(mixed, 32, 32)}), 32)};
}

/// SAM's block on a 7 by 6 grid: windows of 4 by 4, which need padding, and then the whole grid.
Names windows_and_grid(Network& n, int64_t heads, int64_t size) {
  const int64_t width = heads * size;
  std::string x = n.linear(n.input("x", DType::kF32, {"batch", 7, 6, 16}), 16, width);
  const std::string padded = n.op("Pad", {n.layer_norm(x, width), n.integers({0, 0, 0, 0, 0, 1, 2, 0})});
  std::string windows =
      n.reshape(n.transpose(n.reshape(padded, {-1, 2, 4, 2, 4, width}), {0, 1, 3, 2, 4, 5}), {-1, 4, 4, width});
  windows = n.grid_attention(windows, 4, 4, heads, size);
  const std::string whole =
      n.reshape(n.transpose(n.reshape(windows, {-1, 2, 2, 4, 4, width}), {0, 1, 3, 2, 4, 5}), {-1, 8, 8, width});
  x = n.op("Add", {x, n.slice(n.slice(whole, 1, 0, 7), 2, 0, 6)});
  return {n.op("Add", {x, n.grid_attention(n.layer_norm(x, width), 7, 6, heads, size)})};
}

/// Swin's block: the grid is rolled, and each window has a mask of its own.
Names shifted_windows(Network& n) {
  const auto roll = [&](const std::string& x, int64_t axis, int64_t shift) {
    return n.op("Concat", {n.slice(x, axis, shift, kToTheEnd), n.slice(x, axis, 0, shift)}, {{"axis", axis}});
  };
  const std::string x = n.linear(n.input("x", DType::kF32, {"batch", 6, 6, 16}), 16, 32);
  const std::string rolled = roll(roll(n.layer_norm(x, 32), 1, 1), 2, 1);
  const std::string windows =
      n.reshape(n.transpose(n.reshape(rolled, {-1, 2, 3, 2, 3, 32}), {0, 1, 3, 2, 4, 5}), {-1, 9, 32});
  const std::string repeats =
      n.op("Concat", {n.slice(n.op("Shape", {x}), 0, 0, 1), n.integers({1, 1, 1})}, {{"axis", 0}});
  const std::string bias = n.op("Add", {n.op("Tile", {n.random({4, 1, 9, 9}), repeats}), n.random({2, 9, 9})});
  const std::string mixed =
      n.attention(n.linear(windows, 32, 32), n.linear(windows, 32, 32), n.linear(windows, 32, 32), 2, 16, bias);
  const std::string whole = n.reshape(
      n.transpose(n.reshape(n.linear(mixed, 32, 32), {-1, 2, 2, 3, 3, 32}), {0, 1, 3, 2, 4, 5}), {-1, 6, 6, 32});
  return {n.op("Add", {x, roll(roll(whole, 1, -1), 2, -1)})};
}

Names linear_attention(Network& n) {
  const std::string x = n.conv(n.image(16), 16, 48, 1);
  const std::string both = n.op("Concat", {x, n.conv(x, 48, 48, 3, 1, 48)}, {{"axis", 1}});
  const std::string heads = n.transpose(n.reshape(n.reshape(both, {0, 0, -1}), {0, 4, 24, -1}), {0, 1, 3, 2});
  const std::string q = n.op("Relu", {n.slice(heads, 3, 0, 8)});
  const std::string k = n.op("Relu", {n.slice(heads, 3, 8, 16)});
  const std::string v = n.op("Pad", {n.slice(heads, 3, 16, 24), n.integers({0, 0, 0, 0, 0, 0, 0, 1}), n.scalar(1)});
  const std::string sums = n.op("MatMul", {q, n.op("MatMul", {n.transpose(k, {0, 1, 3, 2}), v})});
  const std::string ratio =
      n.op("Div", {n.slice(sums, 3, 0, -1), n.op("Add", {n.slice(sums, 3, -1, kToTheEnd), n.scalar(1)})});
  return {n.linear(n.reshape(n.transpose(ratio, {0, 2, 1, 3}), {0, 0, 32}), 32, 16)};
}

Names spelled_out_norm(Network& n) {
  const auto mean = [&](const std::string& x) { return n.op("ReduceMean", {x}, {{"axes", Ints{1}}}); };
  const std::string x = n.op("Mul", {n.conv(n.image(8), 8, 24, 1), n.scalar(300)});
  const std::string centred = n.op("Sub", {x, mean(x)});
  const std::string deviation =
      n.op("Sqrt", {n.op("Add", {mean(n.op("Pow", {centred, n.scalar(2)})), n.scalar(1e-6F)})});
  return {n.conv(n.op("Mul", {n.op("Div", {centred, deviation}), n.random({24, 1, 1})}), 24, 8, 1)};
}

Names reductions(Network& n) {
  const std::string x = n.tokens(37);
  return {n.op("ReduceSum", {x, n.integers({1})}),
          n.op("ReduceMax", {x}, {{"axes", Ints{0, 2}}}),
          n.op("ReduceL2", {x}),
          n.op("Softmax", {x}, {{"axis", 1}}),
          n.op("LogSoftmax", {x}),
          n.op("ArgMax", {x}, {{"axis", 2}}),
          n.op("CumSum", {x, n.integer(2)})};
}

Names sampling(Network& n) {
  const std::string x = n.image(5);
  const auto resize = [&](const char* mode, float down, float across) {
    return n.op("Resize", {x, "", n.constant(Tensor::of<float>({4}, {1, 1, down, across}))}, {{"mode", mode}});
  };
  const auto pool = [&](const char* op, int64_t kernel) {
    return n.op(op, {x}, {{"kernel_shape", Ints(2, kernel)}, {"pads", Ints(4, kernel / 2)}, {"strides", Ints{2, 1}}});
  };
  return {resize("nearest", 1.5F, 0.5F),
          resize("linear", 2, 1.7F),
          resize("cubic", 0.8F, 2),
          pool("AveragePool", 3),
          pool("MaxPool", 7),
          n.op("Pad", {x, n.integers({0, 0, 2, 1, 0, 0, 1, 3})}, {{"mode", "reflect"}}),
          n.slice(x, 3, -1, -kToTheEnd, -2)};
}

Names indexing(Network& n) {
  const std::string ids = n.input("ids", DType::kI64, {"batch", "tokens"});
  const std::string rows = n.op("Gather", {n.random({4, 24}), n.op("Sub", {ids, n.integer(2)})});
  const std::string places = n.constant(Tensor::of<int64_t>({1, 2}, {0, -1}));
  const std::string counts =
      n.op("Cast", {n.op("Mod", {n.op("Mul", {ids, n.integer(101)}), n.integer(-7)})}, {{"to", 3}});
  return {n.op("ScatterND", {rows, places, n.random({1, 24})}), counts, n.op("Equal", {ids, n.integer(1)}),
          n.op("Shape", {rows})};
}

Names routines(Network& n) {
  const std::string x = n.tokens(9);
  const Names top = n.op_with_outputs("TopK", 2, {x, n.integers({3})}, {{"axis", 1}});
  const Attributes thresholds{{"score_threshold", 0.1F}, {"iou_threshold", 0.3F}, {"max_output_boxes", 20}};
  Names outputs = n.op_with_outputs("EfficientNMS_TRT", 4, {n.slice(x, 2, 0, 4), n.slice(x, 2, 4, 6)}, thresholds);
  const std::string steps = n.transpose(n.slice(x, 1, 0, 6), {1, 0, 2});
  outputs.push_back(n.linear(n.op("LSTM", {steps, n.random({1, 64, 9}, 0.3F), n.random({1, 64, 16}, 0.3F)}), 16, 8));
  outputs.push_back(n.op("ScatterElements", {x, top[1], top[0]}, {{"axis", 1}, {"reduction", "add"}}));
  outputs.push_back(n.op("Det", {n.reshape(top[0], {-1, 3, 3})}));
  const std::string box = n.constant(Tensor::of<float>({1, 4}, {0.3F, 0.1F, 7.4F, 4.2F}));
  outputs.push_back(n.op("RoiAlign", {n.reshape(x, {0, 1, -1, 9}), box, n.integers({0})}));
  outputs.push_back(n.op("BitCast", {x}, {{"to", 6}}));
  outputs.push_back(n.op("CumSum", {x, n.integer(1)}));
  outputs.push_back(n.op("Add", {x, n.op("CumSum", {n.op("Abs", {n.random({9})}), n.integer(0)})}));
  return outputs;
}

Names broadcasting(Network& n) {
  const std::string a = n.input("a", DType::kF32, {"batch", "rows", 12});
  const std::string b = n.input("b", DType::kF32, {"others", 12, "columns"});
  const std::string c = n.input("c", DType::kF32, {"height", "width"});
  return {n.op("Tanh", {n.op("Add", {n.op("MatMul", {a, b}), c})})};
}

Names repeated_rows(Network& n) {
  const std::string shared = n.input("shared", DType::kF32, {1, "tokens", 32});
  const std::string prompts = n.input("prompts", DType::kF32, {"batch", 3, 32});
  const std::string count = n.slice(n.op("Shape", {prompts}), 0, 0, 1);
  const std::string x = n.op("Tile", {shared, n.op("Concat", {count, n.integers({1, 1})}, {{"axis", 0}})});
  const std::string placed = n.op("Add", {x, n.random({32})});
  const std::string mixed =
      n.attention(n.linear(prompts, 32, 32), n.linear(placed, 32, 32), n.linear(x, 32, 32), 2, 16);
  const std::string back =
      n.attention(n.linear(placed, 32, 32), n.linear(mixed, 32, 32), n.linear(mixed, 32, 32), 2, 16);
  const std::string normed = n.layer_norm(n.op("Add", {x, n.linear(back, 32, 32)}), 32);
  return {n.op("Add", {n.linear(n.op("Add", {normed, n.random({32})}), 32, 16), n.linear(normed, 32, 16)})};
}

}  // namespace

Model SuiteCase::model() const {
  Network network;
  const Names outputs = build(network);
  return std::move(network).model(outputs);
}

const std::vector<SuiteCase>& suite() {
  static const std::vector<SuiteCase> cases{
      {"residual_network", residual_network, {{{1, 3, 32, 32}}, {{3, 3, 19, 27}}, {{1, 3, 1, 1}}}},
      {"feature_pyramid", feature_pyramid, {{{1, 3, 16, 16}}, {{2, 3, 6, 10}}}},
      {"mobile_block", mobile_block, {{{1, 8, 12, 12}}, {{2, 8, 5, 9}}}},
      {"odd_convolutions", odd_convolutions, {{{1, 6, 8, 8}}, {{2, 6, 5, 7}}}},
      {"upscaling", upscaling, {{{1, 32, 4, 4}, {1, 3, 8}}, {{3, 32, 3, 5}, {3, 3, 8}}}},
      {"transformer_block", transformer_block, {{{1, 3, 16, 16}}, {{2, 3, 13, 30}}, {{1, 3, 4, 4}}}},
      {"masked_cross_attention",
       masked_cross_attention,
       {{{1, 7, 32}, {1, 150, 32}}, {{2, 70, 32}, {2, 7, 32}}, {{2, 1, 32}, {1, 9, 32}}}},
      {"windows_and_grid", [](Network& n) { return windows_and_grid(n, 1, 64); }, {{{1, 7, 6, 16}}}},
      {"windows_with_odd_heads",
       [](Network& n) { return windows_and_grid(n, 2, 14); },
       {{{1, 7, 6, 16}}, {{2, 7, 6, 16}}}},
      {"shifted_windows", shifted_windows, {{{1, 6, 6, 16}}, {{3, 6, 6, 16}}}},
      {"linear_attention", linear_attention, {{{1, 16, 8, 8}}, {{2, 16, 3, 5}}}},
      {"spelled_out_norm", spelled_out_norm, {{{1, 8, 4, 4}}, {{2, 8, 3, 7}}}},
      {"reductions", reductions, {{{2, 5, 37}}, {{1, 130, 37}}, {{1, 1, 37}}}},
      {"sampling", sampling, {{{1, 5, 8, 8}}, {{2, 5, 5, 11}}}},
      {"indexing", indexing, {{{2, 9}}, {{1, 1}}}},
      {"routines", routines, {{{2, 5, 9}}, {{1, 2100, 9}}}},
      {"broadcasting",
       broadcasting,
       {{{2, 5, 12}, {2, 12, 7}, {5, 7}}, {{1, 4, 12}, {3, 12, 8}, {1, 8}}, {{2, 1, 12}, {1, 12, 1}, {3, 2}}}},
      {"repeated_rows", repeated_rows, {{{1, 20, 32}, {1, 3, 32}}, {{1, 9, 32}, {4, 3, 32}}}},
      {"empty_batch",
       [](Network& n) { return Names{n.gelu(n.linear(n.layer_norm(n.tokens(16), 16), 16, 8))}; },
       {{{0, 5, 16}}, {{2, 5, 16}}}},
  };
  return cases;
}

const SuiteCase& suite_case(const std::string& name) {
  const auto found =
      std::find_if(suite().begin(), suite().end(), [&](const SuiteCase& test) { return test.name == name; });
  if (found == suite().end()) throw std::invalid_argument("no case is called " + name);
  return *found;
}

}  // namespace pliant::testing
