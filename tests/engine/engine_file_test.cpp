#include "formats/engine/engine_file.h"

#include <cstring>

#include "engine/sample_model.h"
#include "formats/engine/layout.h"
#include "pliant/engine.h"
#include "support/scratch.h"

namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Written by the first release. It is never made again: every later one must open these very bytes.
constexpr const char* kFormat1 = "tests/engine/format_1.pliant";

std::string bytes_of(const std::string& path) { return std::string(MappedFile::open(path)->bytes()); }

std::vector<float> result_of(const Model& model, const std::string& graph, int64_t batch) {
  const Engine engine(model, {.device = "reference", .graph = graph});
  const Tensor y = engine.run({{"x", eighths({batch, 96}, 3)}}).at("y");
  return {y.values<float>().begin(), y.values<float>().end()};
}

class EngineFile : public ::testing::Test {
 protected:
  std::string saved(const ModelData& model) const {
    write_engine(scratch_.path("saved.pliant"), model);
    return bytes_of(scratch_.path("saved.pliant"));
  }
  Model loaded(std::string_view bytes) const { return Model::load(scratch_.write("model.pliant", bytes)); }
  std::string refusal(std::string_view bytes) const {
    return complaint([&] { loaded(bytes); });
  }

  Scratch scratch_;
  const std::string good_ = bytes_of(kFormat1);
};

TEST_F(EngineFile, Format1OpensWhole) {
  EXPECT_EQ(spelled_out(*Model::load(kFormat1).data()), spelled_out(sample_model()));
}

// The numbers are NumPy's.
TEST_F(EngineFile, Format1GivesTheStoredResults) {
  const Model model = Model::load(kFormat1);
  EXPECT_THAT(result_of(model, "main", 1), ElementsAre(-1.9140625, 7.0625, 6.3125, 0.1875));
  EXPECT_THAT(result_of(model, "main", 2),
              ElementsAre(0.95703125, -3.53125, -3.15625, -0.09375, 0.6015625, -1.625, -0.859375, -0.8125));
  EXPECT_THAT(result_of(model, "product", 1), ElementsAre(-3.328125, 3.65625, 2.78125, 0.46875));
}

TEST_F(EngineFile, KeepsEverythingAndGivesTheSameBytesAgain) {
  const std::string bytes = saved(sample_model());
  const Model model = loaded(bytes);
  EXPECT_EQ(spelled_out(*model.data()), spelled_out(sample_model()));
  EXPECT_EQ(saved(*model.data()), bytes);

  ModelData reordered = sample_model();
  reordered.source = "elsewhere";
  for (Graph& graph : reordered.graphs) graph.weights.rehash(1000);
  EXPECT_EQ(saved(reordered), bytes);
}

TEST_F(EngineFile, StoresEqualWeightsOnceAndAligned) {
  const Model model = loaded(saved(sample_model()));
  const ModelData& data = *model.data();
  EXPECT_EQ(data.graph("main").weights.at("w").data(), data.graph("product").weights.at("same_w").data());
  for (const Graph& graph : data.graphs) {
    for (const auto& [name, weight] : graph.weights)
      EXPECT_EQ(reinterpret_cast<uintptr_t>(weight.data()) % 64, 0) << name;
  }
}

TEST_F(EngineFile, CanBeSavedOverTheFileThatItCameFrom) {
  const Model model = loaded(good_);
  write_engine(scratch_.path("model.pliant"), *model.data());
  EXPECT_EQ(spelled_out(*Model::load(scratch_.path("model.pliant")).data()), spelled_out(*model.data()));
}

TEST_F(EngineFile, RefusesEveryTruncationAndAnyAddition) {
  for (size_t size = stored::kMagic.size(); size < good_.size(); size += size < 40 ? 1 : 37) {
    EXPECT_THAT(refusal(good_.substr(0, size)), HasSubstr("is cut short")) << size;
  }
  EXPECT_THAT(refusal(good_.substr(0, good_.size() - 1)), HasSubstr("inside its weights"));
  EXPECT_THAT(refusal(good_.substr(0, 3)), HasSubstr("is not a pliant engine"));
  EXPECT_THAT(refusal(good_ + "ab"), HasSubstr("2 bytes follow its end"));
}

TEST_F(EngineFile, RefusesALaterFormat) {
  std::string later = good_;
  later[offsetof(stored::Preamble, format)] = 2;
  EXPECT_THAT(refusal(later), HasSubstr("an engine of format 2, and this pliant reads up to format 1"));
}

TEST_F(EngineFile, ADamagedWeightCanBeCheckedButNeitherRunNorSaved) {
  std::string damaged = good_;
  damaged.back() ^= 1;
  const Model model = loaded(damaged);
  EXPECT_TRUE(Contract(model, "main").accepts({{"x", {5, 96}}}));
  EXPECT_THAT(complaint([&] { result_of(model, "main", 1); }), HasSubstr("the weight 'w' does not match its checksum"));
  EXPECT_THAT(complaint([&] { result_of(model, "product", 1); }), HasSubstr("the weight 'same_w' does not match"));
  EXPECT_THAT(complaint([&] { saved(*model.data()); }), HasSubstr("is damaged"));
}

TEST_F(EngineFile, ADamagedSmallWeightIsRefusedOnOpening) {
  const Tensor bias = eighths({4}, 2);
  std::string damaged = good_;
  damaged.at(damaged.find(std::string_view(static_cast<const char*>(bias.data()), bias.bytes()))) ^= 1;
  EXPECT_THAT(refusal(damaged), HasSubstr("the weight 'b' does not match"));
}

TEST_F(EngineFile, ALongDamagedListOfSizesIsRefusedOnOpening) {
  const Tensor sizes = Tensor::of({200}, std::vector<int64_t>(200, 3));
  ModelData model = sample_model();
  model.graphs[0].weights["sizes"] = sizes;
  std::string damaged = saved(model);
  damaged.at(damaged.find(std::string_view(static_cast<const char*>(sizes.data()), sizes.bytes()))) ^= 1;
  EXPECT_THAT(refusal(damaged), HasSubstr("the weight 'sizes' does not match"));
}

// Only a change in the padding between blocks may pass.
TEST_F(EngineFile, NoChangedByteChangesTheModel) {
  const std::string whole = spelled_out(sample_model());
  const int refusals = refusals_of_damaged(good_, 300, [&](const std::string& damaged) {
    const Model model = loaded(damaged);
    for (const Graph& graph : model.data()->graphs) model.data()->verify_weights(graph);
    EXPECT_EQ(spelled_out(*model.data()), whole);
  });
  EXPECT_GT(refusals, 250);
}

TEST_F(EngineFile, SurvivesAMalformedHeaderWithARightChecksum) {
  stored::Preamble preamble{};
  std::memcpy(&preamble, good_.data(), sizeof preamble);
  const std::string header = good_.substr(sizeof preamble, preamble.header_bytes);
  const int refusals = refusals_of_damaged(header, 1000, [&](const std::string& damaged) {
    preamble.header_checksum = stored::checksum(damaged);
    const std::string start(reinterpret_cast<const char*>(&preamble), sizeof preamble);
    loaded(start + damaged + good_.substr(sizeof preamble + header.size()));
  });
  EXPECT_GT(refusals, 500);
}

// Every name in the file is made to point at one long name, which a reader would copy for each.
TEST_F(EngineFile, RefusesAHeaderThatRepeatsItself) {
  const std::string long_name(20'000, 'n');
  ModelData model;
  Node& node = model.graphs.emplace_back(Graph{.name = "main"}).nodes.emplace_back(Node{.name = "a", .op = "Sum"});
  node.inputs.resize(100);
  node.inputs[0] = long_name;
  std::string bytes = saved(model);
  const auto number_at = [&](size_t at) { return reinterpret_cast<uint32_t*>(&bytes[at]); };
  size_t list = sizeof(stored::Preamble);
  const size_t name = bytes.find(long_name) - 4;
  while (*number_at(list) != 100 || list + 4 + *number_at(list + 4) != name) list += 4;
  for (size_t at = list + 4; at <= list + 400; at += 4) *number_at(at) = name - at;
  auto* preamble = reinterpret_cast<stored::Preamble*>(bytes.data());
  preamble->header_checksum = stored::checksum(bytes.substr(sizeof *preamble, preamble->header_bytes));
  EXPECT_THAT(refusal(bytes), HasSubstr("its header repeats its own parts"));
}

}  // namespace
}  // namespace pliant::testing
