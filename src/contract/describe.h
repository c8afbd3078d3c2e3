#pragma once

#include "contract/variants.h"
#include "pliant/contract.h"

namespace pliant {

Description describe(const Variants& variants);

}  // namespace pliant
