#pragma once

#include <array>
#include <optional>
#include <vector>

#include "contract/rules.h"
#include "interop/profile/profile.h"

namespace pliant::interop {

/// A profile's min, opt and max.
using Box = std::array<Point, 3>;

/// The free axes that share a name. TensorRT takes them to be equal.
std::vector<SymbolSet> axes_named_alike(const Signature& signature);
bool are_equal_at(const SymbolSet& axes, const Point& point);

/// Moves the corners of a wanted box to sizes that both the graph and TensorRT accept.
class RangeFitter {
 public:
  explicit RangeFitter(const Variants& variants);

  const Variants& variants() const { return variants_; }
  const Signature& signature() const { return signature_; }
  const Rules& rules() const { return rules_; }
  /// The axes that share a name and can be equal.
  const std::vector<SymbolSet>& ties() const { return ties_; }
  /// Those that share a name though the graph needs them to differ.
  const std::vector<SymbolSet>& misnamed() const { return misnamed_; }

  /// What a profile covers when nobody has said.
  Box usual_box() const;
  /// A corner that is accepted stays. Otherwise min moves down and max up where they can, so that the wanted sizes
  /// still fit once they are padded. Nothing if no valid shapes were found.
  std::optional<Box> fit(Box box) const;
  std::optional<Point> fit(const Point& point) const { return mend(point, kOpt); }

  /// A point's sizes for one input: its values if those set a shape, else its shape.
  Shape sizes_at(size_t input, const Point& point) const;
  bool has_values(size_t input) const;
  /// `id` and the axes tied to it.
  SymbolSet tied_to(int id) const;

 private:
  bool accepts(const Point& point) const;
  int64_t snapped(int id, int64_t size, Corner corner) const;
  std::optional<Point> mend(Point point, Corner corner) const;
  Point fit_end(Point end, const Point& opt, Corner corner) const;

  const Variants& variants_;
  const Signature& signature_;
  Rules rules_;
  std::vector<SymbolSet> ties_;
  std::vector<SymbolSet> misnamed_;
};

}  // namespace pliant::interop
