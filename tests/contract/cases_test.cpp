#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "contract/graph_contract.h"
#include "described_set.h"

namespace pliant {
namespace {

using Json = nlohmann::json;

const std::filesystem::path kFolder = CASES_FOLDER;

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kFolder)) {
    if (entry.path().extension() == ".json") names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

class Case : public ::testing::TestWithParam<std::string> {
 protected:
  static Shapes shapes_of(const Json& probe) { return probe["shapes"].get<Shapes>(); }
  static Values values_of(const Json& probe) { return probe.value("values", Values{}); }

  Json json_ = Json::parse(std::ifstream(kFolder / (GetParam() + ".json")));
  Contract contract_{Model::load(kFolder / (GetParam() + ".onnx"))};
};

TEST_P(Case, GivesEveryVerdictAndOutputShape) {
  for (const Json& probe : json_["probes"]) {
    SCOPED_TRACE(probe.dump());
    const Verdict verdict = contract_.check(shapes_of(probe), values_of(probe));
    if (json_["kind"] == "data-dependent") {
      // The values decide the rest, so a refusal must be certain and an acceptance must say what is open.
      EXPECT_TRUE(verdict.ok() ? !verdict.runtime_checks.empty() : probe["ok"] == false) << verdict.refusal;
    } else {
      ASSERT_EQ(verdict.ok(), probe["ok"].get<bool>()) << verdict.refusal;
    }
    if (!verdict.ok()) continue;
    for (const auto& [name, expected] : probe.value("outputs", Shapes{})) {
      const PartialShape& actual = verdict.outputs.at(name);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t axis = 0; axis < actual.size(); ++axis) {
        if (!actual[axis] && json_["kind"] == "data-dependent") continue;
        EXPECT_EQ(actual[axis], expected[axis]);
      }
    }
  }
}

TEST_P(Case, SuggestsOnlyValidShapes) {
  for (const Json& probe : json_["probes"]) {
    SCOPED_TRACE(probe.dump());
    const Verdict verdict = contract_.check(shapes_of(probe), values_of(probe));
    if (verdict.ok()) continue;
    ASSERT_FALSE(verdict.nearest.empty()) << verdict.refusal;
    EXPECT_TRUE(contract_.accepts(verdict.nearest, verdict.nearest_values)) << verdict.refusal;
    for (const Problem& problem : verdict.problems) {
      EXPECT_FALSE(problem.input.empty());
      EXPECT_EQ(problem.axis.has_value(), !problem.nearest.empty()) << verdict.refusal;
      for (const int64_t size : problem.nearest) {
        Shapes shapes = verdict.nearest;
        shapes[problem.input][*problem.axis] = size;
        EXPECT_TRUE(contract_.accepts(shapes, verdict.nearest_values)) << verdict.refusal;
      }
    }
  }
}

TEST_P(Case, DescribesTheSetThatItJudges) {
  const testing::DescribedSet described(contract_);
  for (const Json& probe : json_["probes"]) {
    if (const auto answer = described.contains(shapes_of(probe), values_of(probe))) {
      EXPECT_EQ(*answer, contract_.accepts(shapes_of(probe), values_of(probe))) << probe.dump();
    }
  }
  const std::string text = to_string(contract_.describe());
  EXPECT_LE(std::ranges::count(text, '\n'), 20) << text;
}

INSTANTIATE_TEST_SUITE_P(All, Case, ::testing::ValuesIn(case_names()), [](const auto& each) { return each.param; });

}  // namespace
}  // namespace pliant
