#pragma once

#include <string>
#include <vector>

#include "pliant/segment.h"
#include "tasks/segment/frame.h"

namespace pliant {

/// A mask as a decoder takes it: float32 [side, side] over the whole frame. These are its own logits if it kept them,
/// and are otherwise made from its pixels.
Tensor logits_of(const Mask& mask, const Frame& frame, int64_t side);

/// The masks in a file: a picture that is black or transparent outside the object, a line of `pliant segment --json`,
/// or an .npy file of coarse logits.
std::vector<Mask> read_masks(const std::string& path);

}  // namespace pliant
