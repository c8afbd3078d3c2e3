#include "serve/models/classes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/element.h"

namespace pliant::serve {
namespace {

/// Each text after its length in four bytes.
Tensor packed(const std::vector<std::string>& texts) {
  const auto bytes = std::make_shared<std::string>();
  for (const std::string& text : texts) {
    const auto length = static_cast<uint32_t>(text.size());
    bytes->append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return {DType::kU8, {std::ssize(*bytes)}, bytes->data(), bytes};
}

}  // namespace

Output best_classes(const TensorConfig& port, const Tensor& scores, bool has_rows, int64_t count) {
  const int64_t rows = has_rows ? scores.shape().at(0) : 1;
  const int64_t classes = rows > 0 ? scores.count() / rows : 0;
  count = std::min(count, classes);
  std::vector<std::string> texts;
  std::vector<int64_t> order(static_cast<size_t>(classes));
  for (int64_t row = 0; row < rows; ++row) {
    const auto score = [&](int64_t index) { return read_real(scores.type(), scores.data(), row * classes + index); };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {}, [&](int64_t index) {
      return std::pair(std::isnan(score(index)) ? HUGE_VAL : -score(index), index);
    });
    for (const int64_t index : std::span(order).first(static_cast<size_t>(count))) {
      std::string& text =
          texts.emplace_back(fmt::format("{:.{}f}:{}", score(index), is_float(scores.type()) ? 6 : 0, index));
      if (index < std::ssize(port.labels)) text += ":" + port.labels[static_cast<size_t>(index)];
    }
  }
  Tensor bytes = packed(texts);
  return {port.name, has_rows ? Shape{rows, count} : Shape{count}, std::move(bytes), std::move(texts)};
}

}  // namespace pliant::serve
