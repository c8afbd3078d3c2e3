#include "backends/cuda/stand_in.h"

#include <algorithm>

#include "backends/cuda/codegen/map.h"
#include "backends/cuda/few_rows.h"
#include "backends/cuda/hopper_choice.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/hopper_step.h"

namespace pliant::cuda {

std::unique_ptr<StepKernel> choose_stand_in(std::string_view implementation, const StepContext& context,
                                            const Binding& earlier) {
  if (implementation == "map") return choose_plain_map(context);
  if (implementation == "few_rows") return choose_few_rows_as_for(context, earlier);
  if (implementation != "hopper_gemm") return nullptr;
  const std::optional<GemmLayout> layout =
      choose_gemm_layout(HopperStep(context, earlier).problem, context.target.multiprocessors);
  if (!layout) return nullptr;
  // The code depends on the tile alone, and a tile's first choice is the one that asks least of a shape.
  const auto plainest = std::ranges::find(gemm_choices(), layout->choice.tile, &GemmChoice::tile);
  return choose_hopper_gemm_with(context, *plainest);
}

}  // namespace pliant::cuda
