#pragma once

#include <compare>
#include <optional>

#include "graph/graph.h"
#include "pliant/contract.h"

namespace pliant::detect {

struct Size {
  int width = 0;
  int height = 0;
  auto operator<=>(const Size&) const = default;
};

/// A detector's inputs: one for the picture, and perhaps a mask of its pixels and its size.
class Inputs {
 public:
  /// Throws if the model takes anything else.
  explicit Inputs(const Model& model);

  const Port& picture() const { return picture_; }
  bool channels_last() const { return channels_last_; }
  /// How many copies of a picture one call needs.
  int64_t batch() const { return batch_; }
  /// Whether an input takes the width and height that boxes are to be scaled to.
  bool takes_size() const { return size_.has_value(); }
  const Contract& contract() const { return contract_; }

  /// The one size that the model takes, if it takes no other.
  std::optional<Size> only_size() const { return only_size_; }
  /// The smallest accepted size that holds `wanted`. If none does, an accepted size close to it.
  Size canvas_for(Size wanted) const;
  Shapes shapes(Size canvas) const;
  /// Every input, from the feed's tensor.
  Tensors tensors(const Tensor& pixels, Size canvas) const;

 private:
  bool accepts(Size canvas) const { return contract_.accepts(shapes(canvas)); }
  Size nearest(Size wanted) const;

  Contract contract_;
  Port picture_;
  std::optional<Port> mask_;
  std::optional<Port> size_;
  bool channels_last_ = false;
  int64_t batch_ = 1;
  /// Some size that is accepted.
  Size known_;
  std::optional<Size> only_size_;
};

/// "'logits' 1x100x92", with ? for a size that is free or known only at run time.
std::string describe(const std::string& name, const PartialShape& shape);

}  // namespace pliant::detect
