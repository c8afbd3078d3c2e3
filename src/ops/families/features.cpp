#include <algorithm>

#include "ops/compose.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

// Operators that make the features of classical models.
namespace pliant {
namespace {

using namespace math;

/// The n-gram that each output counts: its tokens, padded to the longest, and its length. That is 0 if it has none.
struct Grams {
  explicit Grams(const OpContext& op) {
    if (op.has("pool_strings")) fail_unsupported("string tensors");
    const auto& pool = op.attribute<std::vector<int64_t>>("pool_int64s");
    const auto& places = op.attribute<std::vector<int64_t>>("ngram_indexes");
    std::vector<int64_t> starts = op.integers("ngram_counts");
    longest = std::min(positive_attribute(op, "max_gram_length"), std::ssize(starts));
    starts.push_back(std::ssize(pool));
    constexpr int64_t kMostOutputs = 1 << 24;
    if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) >= kMostOutputs ||
        starts.front() < 0 || !std::ranges::is_sorted(starts) || longest > std::ssize(pool)) {
      fail("its ngram_counts or ngram_indexes do not fit its pool");
    }
    lengths.resize(static_cast<size_t>(std::ranges::max(places)) + 1);
    tokens.resize(lengths.size() * static_cast<size_t>(longest));
    auto place = places.begin();
    for (int64_t length = 1; length <= longest; ++length) {
      for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length, ++place) {
        if (place == places.end()) fail("it has fewer ngram_indexes than n-grams");
        if (length < op.attribute<int64_t>("min_gram_length")) continue;
        if (std::exchange(lengths[*place], length) != 0) fail_unsupported("two n-grams for one output");
        std::copy_n(pool.begin() + at, length, tokens.begin() + *place * longest);
      }
    }
  }

  int64_t longest = 0;
  std::vector<int64_t> lengths;
  std::vector<int64_t> tokens;
};

Outputs count_grams(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0, 1);
  const Grams grams(op);
  integer_input(op, 0);
  const int64_t outputs = std::ssize(grams.lengths);
  const Value lengths = tracer.constant(Tensor::of({outputs}, grams.lengths));
  const Value tokens = tracer.constant(Tensor::of({outputs, grams.longest}, grams.tokens));
  const Dim size = x.shape.back();
  const Dims shape = joined(slice_of(x.shape, 0, x.rank() - 1), {outputs});
  const int64_t strides = std::clamp<int64_t>(op.attribute<int64_t>("max_skip_count"), 0, kLargestAxis) + 1;
  const Value counts =
      tracer.map_rows(DType::kI64, joined(shape, {size * strides}), x.rank(), false, [&](const Dims& i) {
        const Dim output = i[x.rank() - 1];
        const Dim stride = floor_div(i.back(), size) + 1;
        const Expr length = lengths.at({output});
        // A lone token is counted at the first stride only.
        Expr found = is_at_most(dim_expr(min(stride, 2)), length);
        for (int64_t k = 0; k < grams.longest; ++k) {
          const Dim at = mod(i.back(), size) + stride * k;
          const Expr token = x.at(joined(slice_of(i, 0, x.rank() - 1), {at}), less(at, size));
          found = found & (is_at_most(length, integer_expr(k)) |
                           (condition_expr(less(at, size)) & is_equal(token, tokens.at({output, k}))));
        }
        return call(Op::kReduceSum, as_integer(found));
      });
  const std::string mode = choice(op, "mode", {"TF", "IDF", "TFIDF"});
  const auto given =
      op.has("weights") && mode != "TF" ? op.attribute<std::vector<float>>("weights") : std::vector<float>(outputs, 1);
  const Value weights = tracer.constant(Tensor::of({outputs}, given));
  return {tracer.map(DType::kF32, shape, [&](const Dims& i) {
    const Expr count = cast(counts.at(joined(i, {0})), DType::kF32);
    return (mode == "IDF" ? smaller(count, real_expr(1)) : count) * weights.at({i.back()});
  })};
}

Outputs binarizer(OpContext& op) {
  const Value& x = op.input(0);
  return {op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    return cast(is_less(real_expr(op.real("threshold", 0), DType::kF64), cast(x.at(i), DType::kF64)), x.at(i)->type);
  })};
}

Outputs extract_features(OpContext& op) {
  const Value& x = op.input(0, 1);
  const Value rows = x.rank() == 1 ? reshape(op.tracer, x, {1, x.shape[0]}) : x;
  const Value columns = reshape(op.tracer, op.input(1), {product(op.input(1).shape)});
  return {invoke(op, "Gather", {rows, columns}, {{"axis", int64_t{-1}}})};
}

}  // namespace

void add_feature_operators(Registry& registry) {
  registry["TfIdfVectorizer"] = count_grams;
  registry["ai.onnx.ml::Binarizer"] = binarizer;
  registry["ai.onnx.ml::ArrayFeatureExtractor"] = extract_features;
}

}  // namespace pliant
