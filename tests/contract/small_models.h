#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/model_data.h"
#include "pliant/contract.h"
#include "support/tensors.h"

namespace pliant::testing {

using Integers = std::vector<int64_t>;

inline Model model_of(GraphBuilder&& builder) {
  auto data = std::make_shared<ModelData>();
  data->graphs.push_back(std::move(builder).finish());
  return Model(data);
}

inline Contract contract_of(GraphBuilder& builder, const std::string& output) {
  builder.output("out", output);
  return Contract(model_of(std::move(builder)));
}

inline std::string picture_input(GraphBuilder& builder, const std::string& name = "images") {
  return builder.input(name, DType::kF32, {"batch", 3, "height", "width"});
}

/// A 3x3 convolution of three channels that divides the sides by `stride`, rounding up.
inline std::string shrink(GraphBuilder& builder, const std::string& x, int64_t stride) {
  return builder.op("Conv", {x, builder.constant(random_tensor({3, 3, 3, 3}, 1))},
                    {{"strides", Integers{stride, stride}}, {"pads", Integers{1, 1, 1, 1}}});
}

inline std::string enlarge(GraphBuilder& builder, const std::string& x, float scale) {
  return builder.op("Resize", {x, "", builder.constant(Tensor::of<float>({4}, {1, 1, scale, scale}))});
}

}  // namespace pliant::testing
