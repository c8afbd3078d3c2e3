#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

// TensorRT's optimisation profiles, as each tool spells them.
namespace pliant::interop {

enum class Syntax : uint8_t {
  kTrtexec,
  kPolygraphy,
  kPolygraphyApi,
  kOnnxRuntime,
  kTorch2trt,
  kMmdet2trt,         ///< shape_ranges
  kMmdet2trtTriples,  ///< opt_shape_param, of 2021
  kMmdet2trtFlags,
  kMmdeploy,
};

/// kRun is the shape that a command goes on to run, where it names one.
enum Corner : uint8_t { kMin, kOpt, kMax, kRun };
constexpr std::array<Corner, 3> kCorners{kMin, kOpt, kMax};
constexpr std::array<std::string_view, 4> kCornerNames{"min", "opt", "max", "run"};

/// For an input whose values set a shape, the "shapes" are those values.
struct InputRange {
  /// Empty where the syntax goes by position. It may hold wildcards.
  std::string name;
  std::array<std::optional<Shape>, 4> shapes;
  /// The corners that were left out, and hold the tool's default.
  std::array<bool, 4> is_default{};

  bool states(Corner corner) const { return shapes[corner] && !is_default[corner]; }
  bool operator==(const InputRange& other) const { return name == other.name && shapes == other.shapes; }
};

using Profile = std::vector<InputRange>;

struct Profiles {
  Syntax syntax = Syntax::kTrtexec;
  std::vector<Profile> list;
};

/// The range of that name, added if it is new.
InputRange& range_named(Profile& profile, const std::string& name);
/// Copies the shapes that were given into the corners that were not, as trtexec does.
void fill_corners(InputRange& range);

/// How many of the first words are one shape flag of trtexec, Polygraphy or mmdet2trt with its values; 0 if none.
size_t profile_flag_length(std::span<const std::string> words);
/// Reads those flags, with the defaults of their tool, and passes over all other words. The list is empty if there are
/// none.
Profiles read_profile_flags(std::span<const std::string> words);
/// "a:1x3x32x32,b:1x4", in order. `source` names the flag or option, for messages.
std::vector<std::pair<std::string, Shape>> read_shape_list(std::string_view text, std::string_view source);

/// Finds a profile in a script, a config or a saved command line. Throws if there is none.
Profiles read_profile_text(std::string_view text);

/// Every range must have its three corners.
std::string write_profiles(const Profiles& profiles);

}  // namespace pliant::interop
