#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "plan/plan.h"
#include "pliant/model.h"

namespace pliant::testing {

using Ints = std::vector<int64_t>;

/// A GraphBuilder with seeded weights, and the layers of real networks as PyTorch's exporter spells them.
class Network : public GraphBuilder {
 public:
  Network() : GraphBuilder("main") {}

  std::string image(int64_t channels) { return input("x", DType::kF32, {"batch", channels, "height", "width"}); }
  std::string tokens(int64_t width) { return input("x", DType::kF32, {"batch", "tokens", width}); }
  std::string random(const Shape& shape, float scale = 1);

  std::string conv(const std::string& x, int64_t in, int64_t out, int64_t kernel, int64_t stride = 1,
                   int64_t groups = 1);
  std::string linear(const std::string& x, int64_t in, int64_t out);
  std::string layer_norm(const std::string& x, int64_t width);
  std::string gelu(const std::string& x);
  std::string reshape(const std::string& x, const Ints& shape) { return op("Reshape", {x, integers(shape)}); }
  std::string transpose(const std::string& x, const Ints& order) { return op("Transpose", {x}, {{"perm", order}}); }
  std::string slice(const std::string& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  /// Over [batch, tokens, heads * size], with `bias` added to the scores if given.
  std::string attention(const std::string& q, const std::string& k, const std::string& v, int64_t heads, int64_t size,
                        const std::string& bias = "");
  /// SAM's attention over [batch, height, width, heads * size], with relative positions.
  std::string grid_attention(const std::string& x, int64_t height, int64_t width, int64_t heads, int64_t size);

  /// Finishes the graph, with outputs named y0, y1...
  Model model(const std::vector<std::string>& outputs) &&;

 private:
  uint32_t seed_ = 1;
};

/// The plan of a model's only graph, optimised as for a GPU or as traced.
Plan plan_of(const Model& model, bool half_precision = false, bool optimised = true);

/// Seeded inputs at `shapes`, which are in the order of the graph's inputs. Integers are 0 to 3.
Tensors inputs_for(const Model& model, const std::vector<Shape>& shapes);

}  // namespace pliant::testing
