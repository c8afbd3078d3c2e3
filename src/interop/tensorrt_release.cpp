#include "interop/tensorrt_release.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/letter_case.h"
#include "base/text.h"

// The facts are those of docs/operators.md in onnx/onnx-tensorrt at 8.4, 8.6 and 10.1, and of TensorRT's headers.
namespace pliant::interop {
namespace {

constexpr std::string_view kVersions[] = {"8.4", "8.6", "10"};
constexpr int kTopOpset[] = {17, 17, 20};

/// The operators that each release added.
constexpr std::string_view kOperators[] = {
    " Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip"
    " Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout"
    " Einsum Elu Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool"
    " GlobalLpPool GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity If ImageScaler"
    " InstanceNormalization IsNaN LRN LSTM LeakyRelu Less LessOrEqual Log LogSoftmax Loop LpNormalization LpPool"
    " MatMul Max MaxPool Mean Min Mul Neg NonMaxSuppression Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear"
    " RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2"
    " ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape"
    " Resize ReverseSequence Round ScaledTanh Scan Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign"
    " Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu"
    " Tile TopK Transpose Unsqueeze Upsample Where Xor ",
    " GridSample GroupNormalization IsInf LayerNormalization MeanVarianceNormalization Mod NonZero OneHot RoiAlign"
    " Trilu ",
    " CastLike DeformConv Gelu Hardmax Mish "};

}  // namespace

Release release_named(const std::string& name) {
  const size_t digit = std::min(name.find_first_of("0123456789"), name.size());
  std::string tool;
  for (const unsigned char c : name.substr(0, digit)) {
    if (std::isalpha(c) != 0) tool += lower_case(static_cast<char>(c));
  }
  const std::string version = name.substr(digit) + ".";
  for (size_t release = 0; release < std::size(kVersions) && (tool == "tensorrt" || tool == "trt"); ++release) {
    if (version.starts_with(std::string(kVersions[release]) + ".")) return static_cast<Release>(release);
  }
  std::vector<std::string> names;
  for (const auto known : kVersions) names.push_back(fmt::format("tensorrt-{}", known));
  fail("--target cannot be '{}'; the choices are {}{}", name, quoted_list(names), suggestion(name, names));
}

std::string source_of(Release release) {
  return fmt::format("this comes from the documents of TensorRT {}; pliant did not run it",
                     release == Release::kV10 ? "10.1" : kVersions[static_cast<size_t>(release)]);
}

std::string_view version_of(Release release) { return kVersions[static_cast<size_t>(release)]; }

int top_opset(Release release) { return kTopOpset[static_cast<size_t>(release)]; }

std::optional<Release> first_release_with(const std::string& op) {
  for (size_t release = 0; release < std::size(kOperators); ++release) {
    if (kOperators[release].find(" " + op + " ") != std::string_view::npos) return static_cast<Release>(release);
  }
  return std::nullopt;
}

}  // namespace pliant::interop
