#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "support/network.h"
#include "support/tensors.h"
#include "support/unoptimised.h"

namespace pliant::testing {
namespace {

/// Grows a graph one random operator at a time, knowing each tensor's shape at one input.
class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed), shape_{pick(1, 3), 2 * pick(1, 3), pick(1, 6), 2 * pick(1, 4)} {
    tensors_.push_back({n_.image(shape_[1]), shape_});
    for (int64_t count = pick(3, 14); count > 0; --count) tensors_.push_back(grow(recent()));
  }

  const Shape& input_shape() const { return shape_; }
  Model model() && { return std::move(n_).model({tensors_.back().name, recent().name}); }

 private:
  struct Known {
    std::string name;
    Shape shape;
  };

  int64_t pick(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint32_t>(high - low + 1));
  }
  Known recent() {
    const auto last = static_cast<int64_t>(tensors_.size()) - 1;
    return tensors_[static_cast<size_t>(last - std::min(last, std::max<int64_t>(pick(-4, 3), 0)))];
  }

  /// Another tensor of the same shape, so that branches meet again.
  std::string partner(const Known& x) {
    const auto found =
        std::find_if(tensors_.begin(), tensors_.end(), [&](const Known& other) { return other.shape == x.shape; });
    return pick(0, 3) == 0 ? n_.random({x.shape.back()}) : found->name;
  }

  Known rearrange(Known x) {
    const auto rank = static_cast<int64_t>(x.shape.size());
    const int64_t axis = pick(0, rank - 1);
    int64_t& size = x.shape[static_cast<size_t>(axis)];
    Ints zeros(x.shape.size(), 0);
    switch (pick(0, 7)) {
      case 0: {
        Ints order(x.shape.size());
        std::iota(order.begin(), order.end(), 0);
        std::shuffle(order.begin(), order.end(), random_);
        Shape shape;
        for (const int64_t k : order) shape.push_back(x.shape[static_cast<size_t>(k)]);
        return {n_.transpose(x.name, order), shape};
      }
      case 1: {
        const int64_t step = pick(1, 2);
        const int64_t start = pick(0, size - 1);
        const int64_t end = pick(start + 1, size);
        size = (end - start + step - 1) / step;
        return {n_.slice(x.name, axis, start, end, step), x.shape};
      }
      case 2: {
        Ints pads(2 * x.shape.size(), 0);
        size += (pads[static_cast<size_t>(axis)] = pick(0, 2)) + (pads[static_cast<size_t>(axis + rank)] = pick(0, 2));
        return {n_.op("Pad", {x.name, n_.integers(pads), n_.scalar(static_cast<float>(pick(0, 1)))}), x.shape};
      }
      case 3: {
        if (size > 1 && pick(0, 1) == 0) {  // a roll
          return {n_.op("Concat", {n_.slice(x.name, axis, 1, size), n_.slice(x.name, axis, 0, 1)}, {{"axis", axis}}),
                  x.shape};
        }
        const std::string other = n_.op("Neg", {x.name});
        size *= 2;
        return {n_.op("Concat", {other, x.name}, {{"axis", axis}}), x.shape};
      }
      case 4: {
        Ints repeats(x.shape.size(), 1);
        size *= repeats[static_cast<size_t>(axis)] = 2;
        return {n_.op("Tile", {x.name, n_.integers(repeats)}), x.shape};
      }
      case 5: {
        const Ints places{pick(0, size - 1), -1, pick(0, size - 1)};
        size = 3;
        return {n_.op("Gather", {x.name, n_.integers(places)}, {{"axis", axis}}), x.shape};
      }
      default: break;
    }
    // Merges the last two axes, or splits the last.
    if (rank > 2 && (rank > 4 || x.shape.back() % 2 != 0 || pick(0, 1) == 0)) {
      x.shape.end()[-2] *= x.shape.back();
      x.shape.pop_back();
      zeros.pop_back();
      zeros.back() = -1;
    } else if (x.shape.back() % 2 == 0) {
      x.shape.back() /= 2;
      x.shape.push_back(2);
      zeros.back() = -1;
      zeros.push_back(2);
    }
    return {n_.reshape(x.name, zeros), x.shape};
  }

  Known grow(Known x) {
    const auto rank = static_cast<int64_t>(x.shape.size());
    const int64_t axis = pick(0, rank - 1);
    switch (element_count(x.shape) > 1500 ? 0 : pick(0, 15)) {
      case 0:
        x.shape[static_cast<size_t>(axis)] = 1;
        return {n_.op("ReduceMean", {x.name}, {{"axes", Ints{axis}}}), x.shape};
      case 1: return {n_.op(pick(0, 1) == 0 ? "Relu" : "Tanh", {x.name}), x.shape};
      case 2:
      case 3: return {n_.op(pick(0, 2) == 0 ? "Mul" : "Add", {x.name, partner(x)}), x.shape};
      case 4: return {n_.op("Softmax", {x.name}, {{"axis", axis}}), x.shape};
      case 5: return {n_.op("Add", {x.name, n_.op("ReduceMax", {x.name}, {{"axes", Ints{axis}}})}), x.shape};
      case 6:
      case 7: {
        const int64_t in = std::exchange(x.shape.back(), 2 * pick(1, 4));
        return {n_.linear(x.name, in, x.shape.back()), x.shape};
      }
      case 8: {
        if (rank != 4) break;
        const int64_t in = std::exchange(x.shape[1], pick(1, 6));
        return {n_.conv(x.name, in, x.shape[1], 2 * pick(0, 1) + 1), x.shape};
      }
      case 9: {
        if (x.shape.end()[-2] > 40) break;
        Ints order(x.shape.size());
        std::iota(order.begin(), order.end(), 0);
        std::swap(order.back(), order.end()[-2]);
        const auto projected = [&] {
          return pick(0, 2) == 0 ? x.name : n_.linear(x.name, x.shape.back(), x.shape.back());
        };
        const std::string keys = n_.transpose(n_.op("Mul", {projected(), n_.scalar(0.1F)}), order);
        std::string scores = n_.op("MatMul", {projected(), keys});
        if (pick(0, 1) == 0) scores = n_.op("Add", {scores, n_.random({x.shape.end()[-2]})});
        return {n_.op("MatMul", {n_.op("Softmax", {scores}), projected()}), x.shape};
      }
      default: break;
    }
    return rearrange(std::move(x));
  }

  std::mt19937 random_;
  Shape shape_;
  Network n_;
  std::vector<Known> tensors_;
};

TEST(Passes, KeepTheResultsOfRandomGraphs) {
  const char* asked = std::getenv("PLIANT_RANDOM_GRAPHS");
  const auto count = static_cast<uint32_t>(asked != nullptr ? std::stoi(asked) : 300);
  for (uint32_t seed = 0; seed < count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomGraph graph(seed);
    const Tensors inputs{{"x", random_tensor(graph.input_shape(), seed)}};
    const Model model = std::move(graph).model();
    Tensors outputs;
    EXPECT_NO_THROW(outputs = interpret_model(model, inputs, PassOptions{.launches_are_costly = seed % 4 != 0}));
    const Tensors expected = run_unoptimised(model, inputs);
    for (const auto& [name, output] : outputs) EXPECT_LE(relative_error(output, expected.at(name)), 1e-3) << name;
  }
}

}  // namespace
}  // namespace pliant::testing
