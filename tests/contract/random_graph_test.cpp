#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "described_set.h"
#include "pliant/engine.h"
#include "small_models.h"

namespace pliant::testing {
namespace {

// The judge here is plain arithmetic on concrete shapes, written from ONNX's specification with no Dim in it.
using Outcome = std::optional<Shape>;

// Builds a random network of 4-D maps, and beside it the arithmetic that gives each map's shape.
class RandomNetwork {
 public:
  explicit RandomNetwork(uint32_t seed) : random_(seed), builder_("random") {
    names_.push_back(builder_.input("x", DType::kF32, {"batch", 2, "height", "width"}));
    for (int64_t steps = 2 + below(5); steps > 0; --steps) grow();
    builder_.output("out", names_.back());
    model_ = model_of(std::move(builder_));
  }

  const Model& model() const { return *model_; }

  Outcome run(const Shape& input) const {
    std::vector<Shape> shapes{input};
    for (const Step& step : steps_) {
      const Outcome outcome = step(shapes);
      if (!outcome) return std::nullopt;
      shapes.push_back(*outcome);
    }
    return shapes.back();
  }

  Shape random_shape() { return {1 + below(2), 2, 1 + below(below(2) == 0 ? 12 : 70), 1 + below(40)}; }

 private:
  using Step = std::function<Outcome(const std::vector<Shape>&)>;
  using Side = std::function<int64_t(int64_t)>;

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit)); }
  std::string weights(int64_t kernel) { return builder_.constant(random_tensor({2, 2, kernel, kernel}, 1)); }

  // `side` gives a size below 1 where the operator fails.
  void add_spatial(const std::string& name, const Side& side) {
    names_.push_back(name);
    steps_.emplace_back([side](const std::vector<Shape>& shapes) -> Outcome {
      const Shape& in = shapes.back();
      const Shape out{in[0], in[1], side(in[2]), side(in[3])};
      return out[2] >= 1 && out[3] >= 1 ? Outcome(out) : std::nullopt;
    });
  }

  void grow() {
    const std::string x = names_.back();
    const int64_t kernel = 1 + below(3);
    const int64_t stride = 1 + below(3);
    const int64_t pad = below(kernel);
    const Attributes window{{"strides", Integers{stride, stride}}, {"pads", Integers(4, pad)}};
    switch (below(9)) {
      case 0:
      case 1:
        return add_spatial(builder_.op("Conv", {x, weights(kernel)}, window),
                           [=](int64_t n) { return n + 2 * pad < kernel ? 0 : (n + 2 * pad - kernel) / stride + 1; });
      case 2:
        return add_spatial(builder_.op("ConvTranspose", {x, weights(kernel)}, window),
                           [=](int64_t n) { return (n - 1) * stride + kernel - 2 * pad; });
      case 3: {
        const float scale = std::array{2.0F, 1.5F, 3.0F, 1.1F}[below(4)];
        return add_spatial(enlarge(builder_, x, scale),
                           [=](int64_t n) { return static_cast<int64_t>(static_cast<float>(n) * scale); });
      }
      case 4: return add_slice(x, stride);
      case 5: return add_windows(x, 1 + stride);
      case 6: return add_join(x, "Concat");
      default: return add_join(x, "Add");
    }
  }

  void add_slice(const std::string& x, int64_t step) {
    const bool backwards = below(2) == 0;
    const int64_t end = backwards ? INT64_MIN : below(2) == 0 ? INT64_MAX : 5 + below(20);
    const auto both_axes = [&](int64_t value) { return builder_.integers({value, value}); };
    add_spatial(builder_.op("Slice", {x, both_axes(backwards ? -1 : 0), both_axes(end), builder_.integers({2, 3}),
                                      both_axes(backwards ? -step : step)}),
                [=](int64_t n) { return ((backwards ? n : std::min(n, end)) + step - 1) / step; });
  }

  // Regroups the pixels in rows of a fixed length, which ties the sides together.
  void add_windows(const std::string& x, int64_t length) {
    names_.push_back(builder_.op("Reshape", {x, builder_.integers({0, 0, -1, length})}));
    steps_.emplace_back([=](const std::vector<Shape>& shapes) -> Outcome {
      const Shape& in = shapes.back();
      return in[2] * in[3] % length == 0 ? Outcome({in[0], in[1], in[2] * in[3] / length, length}) : std::nullopt;
    });
  }

  void add_join(const std::string& x, const std::string& op) {
    const auto other = static_cast<size_t>(below(std::ssize(names_)));
    const int64_t axis = op == "Concat" ? 2 + below(2) : -1;
    names_.push_back(builder_.op(op, {x, names_[other]}, axis < 0 ? Attributes{} : Attributes{{"axis", axis}}));
    steps_.emplace_back([=](const std::vector<Shape>& shapes) -> Outcome {
      Shape out = shapes.back();
      for (int64_t i = 0; i < 4; ++i) {
        const int64_t size = shapes[other][i];
        if (i != axis && out[i] != size && (axis >= 0 || std::min(out[i], size) != 1)) return std::nullopt;
        out[i] = i == axis ? out[i] + size : std::max(out[i], size);
      }
      return out;
    });
  }

  std::mt19937 random_;
  GraphBuilder builder_;
  std::vector<std::string> names_;
  std::vector<Step> steps_;
  std::optional<Model> model_;
};

TEST(RandomGraphs, VerdictsAndOutputsMatchPlainArithmetic) {
  std::array<int, 2> counts{};
  for (uint32_t seed = 0; seed < 200; ++seed) {
    RandomNetwork network(seed);
    const Contract contract(network.model());
    for (int round = 0; round < 100; ++round) {
      const Shape shape = network.random_shape();
      const Outcome expected = network.run(shape);
      ASSERT_EQ(contract.accepts({{"x", shape}}), expected.has_value()) << "seed " << seed << ", " << to_string(shape);
      ++counts[expected ? 1 : 0];
      if (!expected && round > 1) continue;
      const Verdict verdict = contract.check({{"x", shape}});
      if (expected) {
        EXPECT_EQ(verdict.outputs.at("out"), PartialShape(expected->begin(), expected->end())) << "seed " << seed;
      } else if (!verdict.nearest.empty()) {
        EXPECT_TRUE(network.run(verdict.nearest.at("x"))) << "seed " << seed << ": " << verdict.refusal;
      }
    }
  }
  EXPECT_GT(std::min(counts[0], counts[1]), 3000);
}

TEST(RandomGraphs, RunAsCheckSays) {
  for (uint32_t seed = 200; seed < 260; ++seed) {
    RandomNetwork network(seed);
    const Engine engine(network.model(), {.device = "reference"});
    for (int round = 0; round < 3; ++round) {
      const Shape shape = network.random_shape();
      SCOPED_TRACE("seed " + std::to_string(seed) + ", " + to_string(shape));
      const Tensors inputs{{"x", random_tensor(shape, seed)}};
      if (const Outcome expected = network.run(shape)) {
        EXPECT_EQ(engine.run(inputs).at("out").shape(), *expected);
      } else {
        EXPECT_THROW(engine.run(inputs), ShapeError);
      }
    }
  }
}

TEST(RandomGraphs, TheDescribedSetIsTheJudgedSet) {
  for (uint32_t seed = 300; seed < 380; ++seed) {
    RandomNetwork network(seed);
    const Contract contract(network.model());
    const DescribedSet described(contract);
    for (int round = 0; round < 500; ++round) {
      const Shapes shapes{{"x", network.random_shape()}};
      ASSERT_EQ(described.contains(shapes), contract.accepts(shapes))
          << "seed " << seed << ", " << to_string(shapes.at("x")) << "\n"
          << to_string(contract.describe());
    }
  }
}

}  // namespace
}  // namespace pliant::testing
