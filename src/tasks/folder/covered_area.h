#pragma once

#include <vector>

#include "tasks/folder/findings.h"

namespace pliant {

/// The area that lies in any of the parts. Each is filled by the even-odd rule, as pycocotools fills it.
double covered_area(const std::vector<Outline>& parts);

}  // namespace pliant
