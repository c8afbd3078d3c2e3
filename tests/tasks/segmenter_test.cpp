#include <fmt/core.h>

#include <set>
#include <thread>

#include "graph/model_data.h"
#include "models/families.h"
#include "pliant/segment.h"
#include "support/scratch.h"
#include "support/tensors.h"

// The numbers are checked against transformers in tests/python/test_sam.py.
namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// Seeded weights for 32-pixel pictures: a windowed and a global block 12 wide, and a decoder 16 wide.
class TinySam {
 public:
  TinySam() {
    add_encoder();
    add_decoder();
  }

  Model model() const {
    const Config config(R"({"model_type": "sam", "mask_decoder_config": {"num_attention_heads": 2},
                            "vision_config": {"image_size": 32}})",
                        "config.json");
    Checkpoint checkpoint{config, weights};
    std::vector<Graph> graphs = build_graphs(checkpoint);
    return Model(std::make_shared<ModelData>(ModelData{"tiny", std::move(graphs), checkpoint.assets}));
  }

  Tensors weights;

 private:
  void add(const std::string& name, const Shape& shape, float scale = 0.3F) {
    weights[name] = random_tensor(shape, weights.size(), scale);
  }
  void add_layer(const std::string& name, const Shape& shape, size_t output_axis = 0) {
    add(name + ".weight", shape, shape.size() == 1 ? 1 : 0.3F);
    add(name + ".bias", {shape[output_axis]}, 0.05F);
  }
  void add_attention(const std::string& name) {
    for (const char* part : {".q_proj", ".k_proj", ".v_proj"}) add_layer(name + part, {8, 16});
    add_layer(name + ".out_proj", {16, 8});
  }
  void add_perceptron(const std::string& name, int64_t outputs) {
    for (const char* part : {".proj_in", ".layers.0"}) add_layer(name + part, {16, 16});
    add_layer(name + ".proj_out", {outputs, 16});
  }

  void add_encoder() {
    add_layer("vision_encoder.patch_embed.projection", {12, 3, 4, 4});
    add("vision_encoder.pos_embed", {1, 8, 8, 12});
    for (const int i : {0, 1}) {
      const std::string block = fmt::format("vision_encoder.layers.{}.", i);
      for (const char* part : {"layer_norm1", "layer_norm2"}) add_layer(block + part, {12});
      for (const char* part : {"attn.proj", "mlp.lin1", "mlp.lin2"}) add_layer(block + part, {12, 12});
      for (const char* part : {"attn.rel_pos_h", "attn.rel_pos_w"}) add(block + part, {i == 0 ? 5 : 15, 6});
      add_layer(block + "attn.qkv", {36, 12});
      add_layer(fmt::format("vision_encoder.neck.layer_norm{}", i + 1), {16});
    }
    add("vision_encoder.neck.conv1.weight", {16, 12, 1, 1});
    add("vision_encoder.neck.conv2.weight", {16, 16, 3, 3});
  }

  void add_decoder() {
    add("shared_image_embedding.positional_embedding", {2, 8}, 1);
    for (const char* name :
         {"no_mask_embed", "not_a_point_embed", "point_embed.0", "point_embed.1", "point_embed.2", "point_embed.3"}) {
      add(fmt::format("prompt_encoder.{}.weight", name), {1, 16}, 1);
    }
    add_layer("prompt_encoder.mask_embed.conv1", {2, 1, 2, 2});
    add_layer("prompt_encoder.mask_embed.layer_norm1", {2});
    add_layer("prompt_encoder.mask_embed.conv2", {8, 2, 2, 2});
    add_layer("prompt_encoder.mask_embed.layer_norm2", {8});
    add_layer("prompt_encoder.mask_embed.conv3", {16, 8, 1, 1});
    add("mask_decoder.iou_token.weight", {1, 16});
    add("mask_decoder.mask_tokens.weight", {4, 16});
    for (const int i : {0, 1}) {
      const std::string layer = fmt::format("mask_decoder.transformer.layers.{}.", i);
      for (const char* part : {"self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token"}) {
        add_attention(layer + part);
      }
      for (const int norm : {1, 2, 3, 4}) add_layer(fmt::format("{}layer_norm{}", layer, norm), {16});
      for (const char* part : {"mlp.lin1", "mlp.lin2"}) add_layer(layer + part, {16, 16});
    }
    add_attention("mask_decoder.transformer.final_attn_token_to_image");
    add_layer("mask_decoder.transformer.layer_norm_final_attn", {16});
    add_layer("mask_decoder.upscale_conv1", {16, 8, 2, 2}, 1);
    add_layer("mask_decoder.upscale_layer_norm", {8});
    add_layer("mask_decoder.upscale_conv2", {8, 4, 2, 2}, 1);
    for (const int i : {0, 1, 2, 3}) add_perceptron(fmt::format("mask_decoder.output_hypernetworks_mlps.{}", i), 4);
    add_perceptron("mask_decoder.iou_prediction_head", 4);
  }
};

Picture noise(int width, int height) {
  Picture picture(width, height);
  std::ranges::generate(picture.bytes(), [random = std::mt19937(5)]() mutable { return random(); });
  return picture;
}

const std::vector<Prompt> kMixedPrompts{{Box{2, 3, 30, 20}},           {.points = {{10, 10}}},
                                        {Box{20, 1, 49, 36}},          {Box{5, 5, 25, 25}, {{8, 9, false}}},
                                        {.points = {{4, 4}, {9, 30}}}, {.points = {{40, 20}}}};

TEST(Segmenter, AnObjectsMaskDoesNotDependOnItsCompany) {
  const Segmenter segmenter(TinySam().model(), {.device = "reference"});
  const EncodedPicture picture = segmenter.encode(noise(50, 37));
  const std::vector<Mask> together = segmenter.segment(picture, kMixedPrompts);
  ASSERT_EQ(together.size(), kMixedPrompts.size());
  std::set<std::vector<uint32_t>> distinct;
  for (size_t i = 0; i < together.size(); ++i) {
    const Mask alone = segmenter.segment(picture, {kMixedPrompts[i]}).at(0);
    EXPECT_EQ(together[i].runs, alone.runs) << i;
    EXPECT_NEAR(together[i].score, alone.score, 1e-5) << i;
    distinct.insert(alone.runs);
  }
  EXPECT_EQ(distinct.size(), together.size());
}

TEST(Segmenter, EachObjectHasItsOwnPreviousMask) {
  const Segmenter segmenter(TinySam().model(), {.device = "reference"});
  const EncodedPicture picture = segmenter.encode(noise(50, 37));
  const std::vector<Mask> first = segmenter.segment(picture, kMixedPrompts, {.keep_logits = true});
  std::vector<Prompt> prompts(3, kMixedPrompts[0]);
  prompts[1].previous = std::make_shared<Mask>(first[1]);
  prompts[2].previous = std::make_shared<Mask>(first[2]);
  const std::vector<Mask> together = segmenter.segment(picture, prompts);
  EXPECT_EQ(together[0].runs, first[0].runs);
  for (const size_t i : {1, 2}) {
    EXPECT_EQ(together[i].runs, segmenter.segment(picture, {prompts[i]}).at(0).runs);
    EXPECT_NE(together[i].runs, together[i - 1].runs);
  }
  EXPECT_THAT(complaint([&] { segmenter.segment(noise(37, 50), {prompts[1]}); }), HasSubstr("is 50x37"));
}

TEST(Segmenter, AnEngineWithoutTheFrameAssetGivesTheSameMasks) {
  const Model model = TinySam().model();
  const Model older(std::make_shared<ModelData>(ModelData{"tiny", {model.data()->graphs[0], model.data()->graphs[1]}}));
  const auto runs = [](const Model& used) {
    return Segmenter(used, {.device = "reference"}).segment(noise(50, 37), {kMixedPrompts[0]}).at(0).runs;
  };
  EXPECT_EQ(runs(older), runs(model));
}

TEST(Segmenter, ServesSeveralThreads) {
  const Segmenter segmenter(TinySam().model(), {.device = "reference"});
  std::array<std::vector<Mask>, 3> results;
  {
    std::vector<std::jthread> threads;
    for (auto& result : results)
      threads.emplace_back([&] { result = segmenter.segment(noise(50, 37), kMixedPrompts); });
  }
  const std::vector<Mask> expected = segmenter.segment(noise(50, 37), kMixedPrompts);
  for (const std::vector<Mask>& result : results) {
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(result.at(i).runs, expected[i].runs);
  }
}

TEST(Segmenter, EveryMissingOrMisshapenWeightIsNamed) {
  const TinySam whole;
  for (const auto& [name, weight] : whole.weights) {
    TinySam broken = whole;
    broken.weights.erase(name);
    EXPECT_THAT(complaint([&] { broken.model(); }), HasSubstr("'" + name + "' is missing"));
    Shape shape = weight.shape();
    shape.push_back(1);
    broken.weights[name] = weight.reshaped(shape);
    EXPECT_THAT(complaint([&] { broken.model(); }), AllOf(HasSubstr(name), HasSubstr(to_string(shape))));
  }
}

TEST(Segmenter, DrawsOnlyNearTheMask) {
  const Picture plain = noise(40, 20);
  const Mask left_quarter{.width = 40, .height = 20, .area = 200, .box = {0, 0, 10, 20}, .runs = {0, 200, 600}};
  const Picture drawn = draw_masks(plain, {left_quarter});
  const auto changed = [&](int x) { return !std::equal(plain.pixel(x, 9), plain.pixel(x, 9) + 3, drawn.pixel(x, 9)); };
  for (int x = 0; x < 40; ++x) EXPECT_EQ(changed(x), x < 12) << x;
  EXPECT_THAT(complaint([&] { draw_masks(noise(20, 40), {left_quarter}); }), HasSubstr("40x20"));
}

}  // namespace
}  // namespace pliant::testing
