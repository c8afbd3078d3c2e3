#include <protozero/pbf_writer.hpp>

#include "formats/zip.h"
#include "graph/model_data.h"
#include "pliant/model.h"
#include "support/repeated.h"
#include "support/scratch.h"

// Files that the onnx package writes are tested in tests/python/test_formats.py. These are the ones it would not write.
namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::string field(uint32_t number, const std::string& bytes) {
  std::string out;
  protozero::pbf_writer(out).add_string(number, bytes);
  return out;
}

std::string field(uint32_t number, int64_t value) {
  std::string out;
  protozero::pbf_writer(out).add_int64(number, value);
  return out;
}

const std::string kOneAndTwo = "\0\0\x80\x3f\0\0\0\x40"s;

std::string pair_weight(const std::string& data) { return field(1, 2) + field(2, 1) + field(8, "w") + data; }

std::string external(const std::string& location, const std::string& offset = "0") {
  return field(13, field(1, "location") + field(2, location)) + field(13, field(1, "offset") + field(2, offset)) +
         field(14, 1);
}

std::string model_of(const std::string& graph) { return field(1, 8) + field(7, graph) + field(8, field(2, 13)); }

/// y = x + w
std::string sum_model(const std::string& weight, const std::string& attributes = "") {
  const std::string axes = field(1, field(1, -1)) + field(1, field(2, "n")) + field(1, field(1, 2));
  const std::string input = field(1, "x") + field(2, field(1, field(1, 1) + field(2, axes)));
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Add") + attributes;
  return model_of(field(1, node) + field(5, weight) + field(11, input) + field(12, field(1, "y")));
}

class Onnx : public ::testing::Test {
 protected:
  Graph load(const std::string& bytes) { return load_path(scratch_.write("model/m.onnx", bytes)); }
  static Graph load_path(const std::string& path) { return Model::load(path).data()->graphs.at(0); }
  std::string complaint_about(const std::string& bytes) {
    return complaint([&] { load(bytes); });
  }
  static std::vector<float> weight_of(const Graph& graph) {
    const Tensor aligned = graph.weights.at("w").converted(DType::kF64);
    return {aligned.values<double>().begin(), aligned.values<double>().end()};
  }

  Scratch scratch_;
};

TEST_F(Onnx, ReadsPortsAndWeightsThatOutliveTheModel) {
  const Graph graph = load(sum_model(pair_weight(field(9, kOneAndTwo))));
  EXPECT_EQ(graph.opset, 13);
  EXPECT_THAT(weight_of(graph), ElementsAre(1, 2));
  const std::vector<DeclaredAxis>& axes = graph.inputs.at(0).shape.value();
  EXPECT_FALSE(axes.at(0).size.has_value());
  EXPECT_EQ(axes.at(1).name, "n");
  EXPECT_EQ(axes.at(2).size, 2);
}

TEST_F(Onnx, TakesListsPackedOrNot) {
  EXPECT_THAT(weight_of(load(sum_model(pair_weight(field(4, kOneAndTwo))))), ElementsAre(1, 2));
  const std::string unpacked = "\x25" + kOneAndTwo.substr(0, 4) + "\x25" + kOneAndTwo.substr(4);
  EXPECT_THAT(weight_of(load(sum_model(pair_weight(unpacked)))), ElementsAre(1, 2));
}

TEST_F(Onnx, AnAttributeWithOnlyATypeIsZeroOrEmpty) {
  const std::string attributes = field(5, field(1, "axis") + field(20, 2)) + field(5, field(1, "pads") + field(20, 7));
  const Node node = load(sum_model(pair_weight(field(9, kOneAndTwo)), attributes)).nodes.at(0);
  EXPECT_EQ(std::get<int64_t>(node.attributes.at("axis")), 0);
  EXPECT_TRUE(std::get<std::vector<int64_t>>(node.attributes.at("pads")).empty());
}

TEST_F(Onnx, EveryTruncationIsCalledOne) {
  const std::string whole = sum_model(pair_weight(field(9, kOneAndTwo)));
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(complaint_about(whole.substr(0, size)), AllOf(HasSubstr("m.onnx"), HasSubstr("truncated"))) << size;
  }
}

TEST_F(Onnx, SurvivesDamage) {
  const std::string whole = sum_model(pair_weight(field(9, kOneAndTwo)), field(5, field(1, "a") + field(8, 3)));
  EXPECT_GT(refusals_of_damaged(whole, 2000, [&](const std::string& bytes) { load(bytes); }), 1000);
}

TEST_F(Onnx, RefusesWhatDoesNotAddUp) {
  EXPECT_THAT(complaint_about(sum_model(pair_weight(field(9, "1234")))),
              HasSubstr("'w': float32 2 takes 8 bytes, but 4"));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(field(9, 7)))), HasSubstr("wire type"));
  EXPECT_THAT(complaint_about(sum_model(field(1, int64_t{1} << 62) + pair_weight(""))), HasSubstr("too large"));
  EXPECT_THAT(complaint_about(sum_model(field(1, int64_t{1} << 40) + pair_weight(""))), HasSubstr("not 0"));
  EXPECT_THAT(complaint_about(sum_model(field(1, -3) + pair_weight(""))), HasSubstr("negative"));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(field(9, kOneAndTwo) + field(8, "v")))),
              AllOf(HasSubstr("'w'"), HasSubstr("missing")));
}

TEST_F(Onnx, LimitsNesting) {
  std::string graph;
  for (int depth = 0; depth < 1000; ++depth)
    graph = field(1, field(4, "If") + field(5, field(1, "b") + field(6, graph)));
  EXPECT_THAT(complaint_about(model_of(graph)), HasSubstr("nested more than 32"));
}

TEST_F(Onnx, LimitsRank) {
  const auto weight = [](size_t rank) { return repeated(field(1, 1), rank - 1) + pair_weight(field(9, kOneAndTwo)); };
  EXPECT_EQ(load(sum_model(weight(32))).weights.at("w").shape().size(), 32);
  EXPECT_THAT(complaint_about(sum_model(weight(33))), HasSubstr("33 axes; the limit is 32"));
}

/// A model that calls the first of `count` functions, each of which holds the nodes that `calling` the next gives.
std::string chain_of_functions(int count, const std::string& attributes,
                               const std::function<std::string(const std::string&)>& calling,
                               const std::string& last_node) {
  std::string functions;
  for (int i = 0; i <= count; ++i) {
    const std::string nodes = i < count ? calling(field(4, "f" + std::to_string(i + 1))) : field(7, last_node);
    functions += field(25, field(1, "f" + std::to_string(i)) + nodes);
  }
  return model_of(field(1, field(4, "f0") + attributes)) + functions;
}

TEST_F(Onnx, LimitsWhatFunctionsSpellOut) {
  const auto twice = [](const std::string& call) { return repeated(field(7, call), 2); };
  const std::string large_node = field(4, "Relu") + field(6, std::string(1 << 20, 'd'));
  EXPECT_THAT(complaint_about(chain_of_functions(18, "", twice, large_node)), HasSubstr("add more than 256 MiB"));
}

// Each function hands the next a subgraph that holds its own caller's, so the file stays small.
TEST_F(Onnx, LimitsSubgraphsThatFunctionsPassOn) {
  const auto holder = [](const std::string& name) {
    return field(1, field(4, "If") + field(5, field(1, name) + field(21, "g")));
  };
  const auto passing = [](const std::string& nodes) { return field(5, field(1, "g") + field(6, nodes)); };
  const auto doubling = [&](const std::string& call) { return field(7, call + passing(holder("a") + holder("b"))); };
  EXPECT_THAT(complaint_about(chain_of_functions(8, passing(""), doubling, field(4, "Relu"))), HasSubstr("no outputs"));
  EXPECT_THAT(complaint_about(chain_of_functions(30, passing(""), doubling, field(4, "Relu"))),
              HasSubstr("nested more than 32"));
  const auto widening = [&](const std::string& call) { return field(7, call + passing(repeated(holder("a"), 1100))); };
  EXPECT_THAT(complaint_about(chain_of_functions(6, passing(""), widening, field(4, "Relu"))),
              HasSubstr("more than 1000000 nodes"));
}

TEST_F(Onnx, AnArchiveNamesOnlyItsOwnEntries) {
  const std::string model = sum_model(pair_weight(field(9, kOneAndTwo)));
  const std::string outside = scratch_.write("outside.onnx", model);
  for (const std::string& named : {outside, repeated("../", 20) + outside}) {
    write_zip(scratch_.path("a.zip"),
              {{"config.yaml", "encoder_model_path: e.onnx\ndecoder_model_path: " + named}, {"e.onnx", model}});
    EXPECT_THAT(complaint([&] { load_path(scratch_.path("a.zip")); }), HasSubstr("which is not beside it"));
  }
}

TEST_F(Onnx, AnArchiveIsNotUnpackedWhereItsEntriesSay) {
  const std::string model = sum_model(pair_weight(field(9, kOneAndTwo)));
  for (const std::string& folder : {scratch_.path(""), repeated("../", 20) + scratch_.path("")}) {
    write_zip(scratch_.path("a.zip"), {{folder + "d.onnx", model}, {folder + "e.onnx", model}});
    EXPECT_THAT(complaint([&] { load_path(scratch_.path("a.zip")); }), HasSubstr("equally many inputs"));
    EXPECT_FALSE(std::filesystem::exists(scratch_.path("d.onnx")));
  }
}

TEST_F(Onnx, NamesOtherKindsOfFile) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "an empty file"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"},
      {"\n\n<!DOCTYPE html><html></html>", "an HTML page"},
      {"\xEF\xBB\xBF<html></html>", "an HTML page"},
      {"ftrt\0\0\0\0\xef\0\0\0"s, "a TensorRT engine"},
      {"ptrt\0\0\0\0\xcd\0\0\0"s, "a TensorRT engine"},
      {"\2\0\0\0{}ftrt\0\0\0\0"s, "a TensorRT engine"},
      {"PK\3\4\0\0\x08\x08"s, "PyTorch"},
      {"some notes", "is not an ONNX model"}};
  for (const auto& [bytes, words] : cases) EXPECT_THAT(complaint_about(bytes), HasSubstr(words));
}

TEST_F(Onnx, ReadsExternalDataAndNamesWhatIsWrongWithIt) {
  scratch_.write("model/sub/w.bin", "xyz" + kOneAndTwo);
  EXPECT_THAT(weight_of(load(sum_model(pair_weight(external("sub/w.bin", "3"))))), ElementsAre(1, 2));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(external("sub/w.bin", "4")))), HasSubstr("sub/w.bin is truncated"));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(external("sub/w.bin", "18446744073709551615")))),
              HasSubstr("truncated"));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(external("sub/w.bin", "-1")))), HasSubstr("not a byte count"));
  EXPECT_THAT(complaint_about(sum_model(pair_weight(external("gone.bin")))), HasSubstr("model/gone.bin is missing"));
  scratch_.write("model/w.bin", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(complaint_about(sum_model(pair_weight(external("w.bin")))), HasSubstr("Git LFS pointer"));
}

TEST_F(Onnx, ExternalDataStaysInTheFolder) {
  const std::string outside = scratch_.write("model-2/w.bin", kOneAndTwo);
  scratch_.write("model/m.onnx", "");
  std::filesystem::create_symlink(outside, scratch_.path("model/link.bin"));
  for (const std::string& location : {outside, "../model-2/w.bin"s, "a/../../model-2/w.bin"s, "link.bin"s}) {
    EXPECT_THAT(complaint_about(sum_model(pair_weight(external(location)))), HasSubstr("outside the model's folder"));
  }
}

TEST_F(Onnx, FollowsTheLinksOfTheHubCache) {
  scratch_.write("blobs/aa", sum_model(pair_weight(external("m.onnx_data"))));
  scratch_.write("blobs/bb", kOneAndTwo);
  std::filesystem::create_directories(scratch_.path("snapshots/1"));
  std::filesystem::create_symlink("../../blobs/aa", scratch_.path("snapshots/1/m.onnx"));
  std::filesystem::create_symlink("../../blobs/bb", scratch_.path("snapshots/1/m.onnx_data"));
  EXPECT_THAT(weight_of(load_path(scratch_.path("snapshots/1/m.onnx"))), ElementsAre(1, 2));
}

TEST_F(Onnx, SuggestsANearbyFileName) {
  scratch_.write("yolov3.onnx", "");
  EXPECT_THAT(complaint([&] { load_path(scratch_.path("yolo3.onnx")); }),
              AllOf(HasSubstr("No such file"), HasSubstr("did you mean 'yolov3.onnx'")));
}

}  // namespace
}  // namespace pliant::testing
