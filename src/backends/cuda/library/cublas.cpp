#include <cublasLt.h>

#include <algorithm>
#include <mutex>

#include "backends/cuda/device/shared_library.h"
#include "backends/cuda/device/versions.h"
#include "backends/cuda/library/choose.h"
#include "backends/cuda/library/libraries.h"
#include "backends/cuda/library/library_step.h"
#include "backends/cuda/narrow_types.h"
#include "backends/cuda/problem.h"
#include "base/fail.h"

namespace pliant::cuda {
namespace {

// clang-format off
#define PLIANT_CUBLAS_FUNCTIONS(X) \
  X(cublasLtGetVersion) \
  X(cublasLtGetStatusString) \
  X(cublasLtCreate) \
  X(cublasLtDestroy) \
  X(cublasLtMatmul) \
  X(cublasLtMatmulDescInit_internal) \
  X(cublasLtMatmulDescSetAttribute) \
  X(cublasLtMatrixLayoutInit_internal) \
  X(cublasLtMatrixLayoutSetAttribute) \
  X(cublasLtMatmulPreferenceInit_internal) \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatmulAlgoGetHeuristic)
// clang-format on

struct Cublas {
#define PLIANT_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PLIANT_CUBLAS_FUNCTIONS(PLIANT_DECLARE)
#undef PLIANT_DECLARE

  Cublas() {
    // Descriptors lie on our stack and have only grown, so the library may be older than the headers, but not newer.
    std::vector<std::string> files;
    for (int major = preferred_major_version(); major >= 12; --major)
      files.push_back(fmt::format("libcublasLt.so.{}", major));
    const SharedLibrary library("cuBLASLt", files, how_to_install("cublas"));
#define PLIANT_FIND(name) library.find(name, #name);
    PLIANT_CUBLAS_FUNCTIONS(PLIANT_FIND)
#undef PLIANT_FIND
  }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) fail_device("cuBLASLt failed: {}", cublasLtGetStatusString(status));
  }
};

const Cublas& cublas() {
  static const Cublas library;
  return library;
}

cublasLtHandle_t handle_of(Libraries& libraries) {
  if (libraries.cublas == nullptr) {
    cublasLtHandle_t handle = nullptr;
    cublas().check(cublas().cublasLtCreate(&handle));
    libraries.cublas = std::shared_ptr<cublasLtContext>(handle, cublas().cublasLtDestroy);
  }
  return static_cast<cublasLtHandle_t>(libraries.cublas.get());
}

cudaDataType data_type(DType type) {
  if (type == DType::kBF16) return CUDA_R_16BF;
  return type == DType::kF16 ? CUDA_R_16F : CUDA_R_32F;
}

// Beyond this many calls for one step, the direct kernel is quicker.
constexpr int64_t kMostCalls = 64;

/// A matrix as cuBLASLt sees it: column-major, and perhaps transposed.
struct Matrix {
  Pointer data;
  DType type = DType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  int64_t batch_stride = 0;
  bool transposed = false;

  /// Nothing if its columns overlap, or neither axis is contiguous.
  static std::optional<Matrix> of(int64_t rows, int64_t row_stride, int64_t columns, int64_t column_stride) {
    if ((row_stride == 1 || rows == 1) && (column_stride >= rows || columns == 1)) {
      return Matrix{.rows = rows, .columns = columns, .pitch = std::max(column_stride, rows)};
    }
    if ((column_stride == 1 || columns == 1) && (row_stride >= columns || rows == 1)) {
      return Matrix{.rows = columns, .columns = rows, .pitch = std::max(row_stride, columns), .transposed = true};
    }
    return std::nullopt;
  }

  // In bytes, for every matrix of the batch.
  uint32_t alignment() const {
    const auto bits = static_cast<uint64_t>(data.offset | batch_stride * static_cast<int64_t>(size_of(type)) | 16);
    return static_cast<uint32_t>(bits & -bits);
  }

  cublasLtMatrixLayoutOpaque_t layout(int32_t batch) const {
    const Cublas& api = cublas();
    cublasLtMatrixLayoutOpaque_t layout{};
    api.check(api.cublasLtMatrixLayoutInit_internal(
        &layout, sizeof(layout), data_type(type), static_cast<uint64_t>(rows), static_cast<uint64_t>(columns), pitch));
    api.check(api.cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch, sizeof(batch)));
    api.check(api.cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride,
                                                   sizeof(batch_stride)));
    return layout;
  }
};

/// output = activation(left right + residual + bias). Our rows are its columns, so `left` is our second operand.
struct Product {
  Matrix left, right, output;
  int32_t batch = 1;
  Pointer residual, bias, workspace;
  size_t workspace_bytes = 0;
  PlainStores::Activation activation = PlainStores::kNone;

  cublasLtEpilogue_t epilogue() const {
    const bool biased = bias.kind != Pointer::kNull;
    if (activation == PlainStores::kRelu) return biased ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    if (activation == PlainStores::kGelu) return biased ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    return biased ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
};

class Call {
 public:
  explicit Call(const Product& product) : product_(product) {}

  void run(Libraries& libraries, const Addresses& addresses) {
    const Cublas& api = cublas();
    const Product& p = product_;
    cublasLtMatmulDescOpaque_t operation{};
    api.check(api.cublasLtMatmulDescInit_internal(&operation, sizeof(operation), CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      api.check(
          api.cublasLtMatmulDescSetAttribute(&operation, attribute, static_cast<const void*>(&value), sizeof(value)));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, p.epilogue());
    if (p.bias.kind != Pointer::kNull) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses(p.bias));
    auto left = p.left.layout(p.batch), right = p.right.layout(p.batch), output = p.output.layout(p.batch);

    cublasLtHandle_t handle = handle_of(libraries);
    std::call_once(chosen_, [&] { choose_algorithm(handle, &operation, &left, &right, &output); });
    const bool adds = p.residual.kind != Pointer::kNull;
    const float one = 1, beta = adds ? 1 : 0;
    api.check(api.cublasLtMatmul(handle, &operation, &one, addresses(p.left.data), &left, addresses(p.right.data),
                                 &right, &beta, addresses(adds ? p.residual : p.output.data), &output,
                                 addresses(p.output.data), &output, &algorithm_, addresses(p.workspace),
                                 p.workspace_bytes, libraries.stream()));
  }

 private:
  void choose_algorithm(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t left,
                        cublasLtMatrixLayout_t right, cublasLtMatrixLayout_t output) {
    const Cublas& api = cublas();
    const Product& p = product_;
    cublasLtMatmulPreferenceOpaque_t preference{};
    api.check(api.cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)));
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      api.check(api.cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)));
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{p.workspace_bytes});
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.left.alignment());
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.right.alignment());
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p.output.alignment());
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.output.alignment());
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    api.check(api.cublasLtMatmulAlgoGetHeuristic(handle, operation, left, right, output, output, &preference, 1, &best,
                                                 &found));
    if (found == 0)
      fail_device("cuBLASLt has no kernel for a product that gives {} x {}", p.output.columns, p.output.rows);
    algorithm_ = best.algo;
  }

  Product product_;
  std::once_flag chosen_;
  cublasLtMatmulAlgo_t algorithm_{};
};

class CublasKernel final : public StepKernel {
 public:
  CublasKernel(const StepContext& context, DType type)
      : context_(context),
        type_(type),
        result_type_(stores_only(context.plan, context.step, type) ? type : DType::kF32),
        plain_(match_plain_stores(context.plan, context.step)),
        stores_(context, result_type_) {
    if (plain_ && context.plan.buffer(plain_->output).type != result_type_) plain_.reset();
  }

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const auto& matmul = std::get<MatMul>(context_.step.primitive);
    const ProductSizes sizes(matmul, binding);
    const std::optional<Matrix> left =
        Matrix::of(sizes.columns, sizes.b_column_stride, sizes.depth, sizes.b_depth_stride);
    const std::optional<Matrix> right = Matrix::of(sizes.depth, sizes.a_depth_stride, sizes.rows, sizes.a_row_stride);
    if (sizes.depth == 0 || !left || !right) return std::nullopt;

    // The longest batch axis is the library's. The others are a loop of calls.
    std::vector<BatchAxis> axes = sizes.batch;
    if (axes.empty()) axes.emplace_back();
    const auto longest = std::ranges::max_element(axes, {}, &BatchAxis::extent);
    constexpr int64_t kLargestBatch = 65535;
    if (sizes.matrices / longest->extent > kMostCalls || longest->extent > kLargestBatch || longest->a_stride < 0 ||
        longest->b_stride < 0) {
      return std::nullopt;
    }

    LibraryStep step(context_, binding);
    Product first{*left, *right, *Matrix::of(sizes.columns, 1, sizes.rows, sizes.columns),
                  static_cast<int32_t>(longest->extent)};
    first.left.type = first.right.type = type_;
    first.left.data = step.operand(matmul.b, type_);
    first.right.data = step.operand(matmul.a, type_);
    first.left.batch_stride = longest->b_stride;
    first.right.batch_stride = longest->a_stride;
    first.output.type = result_type_;
    first.output.data = step.result(result_type_);
    first.output.batch_stride = sizes.rows * sizes.columns;
    for (auto axis = axes.begin(); axis != longest; ++axis) first.output.batch_stride *= axis->extent;
    first.workspace_bytes = size_t{context_.target.sm >= 90 ? 32U : 4U} << 20;
    first.workspace = step.scratch(first.workspace_bytes);

    // The library is sure to have epilogues only for single, aligned products of one type.
    const bool fused =
        plain_ && (plain_->is_bare() || (sizes.matrices == 1 && type_ == result_type_ && sizes.columns % 8 == 0 &&
                                         (left->pitch | right->pitch) % 8 == 0 && first.left.alignment() == 16 &&
                                         first.right.alignment() == 16));
    if (fused) {
      first.activation = plain_->activation;
      if (plain_->bias >= 0) first.bias = step.constant(plain_->bias, result_type_);
      if (plain_->residual >= 0) first.residual = context_.constants.buffer(plain_->residual);
    }
    add_calls(step, first, axes, static_cast<size_t>(longest - axes.begin()), sizes.matrices);
    if (!fused) step.add(stores_.bind(binding, first.output.data));
    return step.finish();
  }

 private:
  void add_calls(LibraryStep& step, const Product& first, const std::vector<BatchAxis>& axes, size_t batched,
                 int64_t matrices) const {
    const auto operand_bytes = static_cast<int64_t>(size_of(type_));
    for (int64_t number = 0; number < matrices / first.batch; ++number) {
      Product product = first;
      int64_t rest = number;
      int64_t output_stride = first.output.rows * first.output.columns * static_cast<int64_t>(size_of(result_type_));
      for (size_t k = 0; k < axes.size(); output_stride *= axes[k++].extent) {
        if (k == batched) continue;
        const int64_t index = rest % axes[k].extent;
        rest /= axes[k].extent;
        product.left.data.offset += index * axes[k].b_stride * operand_bytes;
        product.right.data.offset += index * axes[k].a_stride * operand_bytes;
        product.output.data.offset += index * output_stride;
      }
      step.add(LibraryCall{"cuBLASLt",
                           [call = std::make_shared<Call>(product)](Libraries& libraries, const Addresses& addresses) {
                             call->run(libraries, addresses);
                           }});
    }
  }

  StepContext context_;
  DType type_;
  DType result_type_;
  std::optional<PlainStores> plain_;
  MapGenerator stores_;
};

}  // namespace

std::string cublas_version() {
  const size_t version = cublas().cublasLtGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<StepKernel> choose_cublas(const StepContext& context) {
  if (!std::holds_alternative<MatMul>(context.step.primitive)) return nullptr;
  const std::optional<DType> type = operand_type(context.plan, context.step);
  return type ? std::make_unique<CublasKernel>(context, *type) : nullptr;
}

}  // namespace pliant::cuda
