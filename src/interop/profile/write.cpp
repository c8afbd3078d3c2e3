#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "interop/plain_text.h"
#include "interop/profile/profile.h"

namespace pliant::interop {
namespace {

using Parts = std::vector<std::string>;

template <typename Items, typename Write>
std::string join_each(const Items& items, std::string_view separator, const Write& write) {
  Parts parts;
  for (const auto& item : items) parts.push_back(write(item));
  return join(parts, separator);
}

std::string list_text(const InputRange& range, Corner corner) { return bracketed(*range.shapes[corner], ", "); }

/// "a:1x3x32x32", for each input that has that corner.
Parts entries(const Profile& profile, Corner corner) {
  Parts parts;
  for (const InputRange& range : profile) {
    if (range.shapes[corner]) parts.push_back(range.name + ":" + to_string(*range.shapes[corner]));
  }
  return parts;
}

std::string trtexec_flags(const std::vector<Profile>& list) {
  Parts flags;
  for (size_t number = 0; number < list.size(); ++number) {
    if (list.size() > 1) flags.push_back(fmt::format("--profile={}", number));
    for (const Corner corner : kCorners) {
      flags.push_back(
          fmt::format("--{}Shapes={}", kCornerNames[corner], shell_word(join(entries(list[number], corner), ","))));
    }
  }
  if (const Parts run = entries(list[0], kRun); !run.empty()) flags.push_back("--shapes=" + shell_word(join(run, ",")));
  return join(flags, " ");
}

std::string polygraphy_flags(const Profile& profile) {
  Parts words;
  for (const Corner corner : {kMin, kOpt, kMax, kRun}) {
    if (entries(profile, corner).empty()) continue;
    words.push_back(corner == kRun ? "--input-shapes" : fmt::format("--trt-{}-shapes", kCornerNames[corner]));
    for (const InputRange& range : profile) {
      if (range.shapes[corner]) words.push_back(shell_word(range.name + ":" + bracketed(*range.shapes[corner]), "[]"));
    }
  }
  return join(words, " ");
}

std::string polygraphy_calls(const Profile& profile) {
  return "Profile()" + join_each(profile, "", [](const InputRange& range) {
           return fmt::format(".add({}, min={}, opt={}, max={})", string_literal(range.name), list_text(range, kMin),
                              list_text(range, kOpt), list_text(range, kMax));
         });
}

std::string provider_options(const std::vector<Profile>& list) {
  const auto option = [&](Corner corner) {
    const auto shapes = [&](const Profile& profile) { return join(entries(profile, corner), ","); };
    return fmt::format(R"(  "trt_profile_{}_shapes": {})", kCornerNames[corner],
                       string_literal(join_each(list, ",", shapes)));
  };
  return "{\n" + join_each(kCorners, ",\n", option) + "\n}";
}

std::string torch2trt_arguments(const Profile& profile) {
  return join_each(kCorners, ",\n", [&](Corner corner) {
    const auto tuple = [&](const InputRange& range) {
      const std::string list = list_text(range, corner);
      return "(" + list.substr(1, list.size() - 2) + (range.shapes[corner]->size() == 1 ? ",)" : ")");
    };
    return fmt::format("{}_shapes=[{}]", kCornerNames[corner], join_each(profile, ", ", tuple));
  });
}

/// A line for each input.
std::string named_ranges(const Profile& profile, std::string_view suffix, std::string_view indent) {
  return join_each(profile, "", [&](const InputRange& range) {
    const auto field = [&](Corner corner) {
      return fmt::format(R"("{}{}": {})", kCornerNames[corner], suffix, list_text(range, corner));
    };
    return fmt::format("{}{}: {{{}}},\n", indent, string_literal(range.name), join_each(kCorners, ", ", field));
  });
}

std::string triples(const Profile& profile) {
  const auto triple = [](const InputRange& range) {
    return fmt::format("    [{}, {}, {}],\n", list_text(range, kMin), list_text(range, kOpt), list_text(range, kMax));
  };
  return "opt_shape_param = [\n" + join_each(profile, "", triple) + "]";
}

std::string scale_flags(const InputRange& range) {
  return join_each(kCorners, " ", [&](Corner corner) {
    const std::string sizes = bracketed(*range.shapes[corner], " ");
    return fmt::format("--{}-scale {}", kCornerNames[corner], sizes.substr(1, sizes.size() - 2));
  });
}

std::string mmdeploy_config(const std::vector<Profile>& list) {
  const auto entry = [](const Profile& profile) {
    return "    dict(input_shapes={\n" + named_ranges(profile, "_shape", "        ") + "    }),\n";
  };
  return "backend_config = dict(model_inputs=[\n" + join_each(list, "", entry) + "])";
}

}  // namespace

std::string write_profiles(const Profiles& profiles) {
  const std::vector<Profile>& list = profiles.list;
  switch (profiles.syntax) {
    case Syntax::kTrtexec: return trtexec_flags(list);
    case Syntax::kPolygraphy: return join_each(list, " ", polygraphy_flags);
    case Syntax::kPolygraphyApi: return join_each(list, ",\n", polygraphy_calls);
    case Syntax::kOnnxRuntime: return provider_options(list);
    case Syntax::kTorch2trt: return torch2trt_arguments(list[0]);
    case Syntax::kMmdet2trtTriples: return triples(list[0]);
    case Syntax::kMmdet2trtFlags: return scale_flags(list[0][0]);
    case Syntax::kMmdeploy: return mmdeploy_config(list);
    case Syntax::kMmdet2trt: break;
  }
  return join_each(list, "\n",
                   [](const Profile& each) { return "shape_ranges = {\n" + named_ranges(each, "", "    ") + "}"; });
}

}  // namespace pliant::interop
