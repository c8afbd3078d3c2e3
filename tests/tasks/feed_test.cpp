#include "tasks/picture/feed.h"

#include "graph/builder.h"
#include "graph/model_data.h"
#include "support/scratch.h"
#include "tasks/patterns.h"

namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Feed : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    GraphBuilder builder("copy");
    builder.output("y", builder.op("Relu", {builder.input("x", DType::kF32, {1})}));
    auto data = std::make_shared<ModelData>();
    data->graphs.push_back(std::move(builder).finish());
    try {
      engine_.emplace(Model(data), EngineOptions{.device = GetParam()});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice) throw;
      GTEST_SKIP() << error.what();
    }
  }

  PictureFeed feed(const FeedRecipe& recipe) const { return {*engine_, recipe}; }
  Tensor on_host(const Tensor& tensor) const { return engine_->to_host(tensor); }

 private:
  std::optional<Engine> engine_;
};

FeedRecipe bytes_by(Resampling resampling) { return {resampling, Normalisation::scaling(1), false, true, DType::kU8}; }

// The fingerprints are those of Image.resize in Pillow 13, of resize in torchvision 0.26 and of resize in OpenCV 4.14.
TEST_P(Feed, ResizesToEachLibrarysOwnBytes) {
  const std::vector<Placement> sizes{{256, 161}, {32, 20}, {96, 200}, {131, 7}, {97, 30}, {2, 2}};
  const std::map<Resampling, std::vector<uint32_t>> wanted{
      {Resampling::kPillowBilinear, {2596210224U, 3563855477U, 1603744550U, 3564820699U, 2295510865U, 850266240U}},
      {Resampling::kPillowBicubic, {3824613667U, 1137485284U, 3756872887U, 277995174U, 601362730U, 850266240U}},
      {Resampling::kTorchBilinear, {3711913521U, 1572170871U, 4283492723U, 3298858312U, 2295510865U, 850266240U}},
      {Resampling::kTorchBicubic, {2432680830U, 1508791558U, 3563648297U, 2883581460U, 46904518U, 850266240U}},
      {Resampling::kOpenCvBilinear, {663120391U, 2181803274U, 2806045178U, 2196874529U, 634998229U, 751473934U}},
      {Resampling::kOpenCvNearest, {3704525875U, 2040931309U, 3650000514U, 2128044313U, 2443394583U, 2408299454U}},
  };
  for (const auto& [resampling, fingerprints] : wanted) {
    const PictureFeed resize = feed(bytes_by(resampling));
    std::vector<uint32_t> got;
    for (const Placement& size : sizes) {
      got.push_back(fingerprint(on_host(resize(pattern(97, 61), size)).values<uint8_t>()));
    }
    EXPECT_EQ(got, fingerprints) << static_cast<int>(resampling);
  }
}

TEST_P(Feed, NormalisesAndPads) {
  Picture picture(1, 1);
  std::ranges::copy(std::array<uint8_t, 3>{10, 20, 40}, picture.pixel(0, 0));
  FeedRecipe recipe{.normalisation = {0.5F, {1, 2, 3}, {1, 2, 4}}};
  const auto values = [&](const Placement& placement) {
    const Tensor tensor = on_host(feed(recipe)(picture, placement)).converted(DType::kF32);
    return std::vector(tensor.values<float>().begin(), tensor.values<float>().end());
  };
  EXPECT_THAT(values({1, 1, 2, 1}), ElementsAre(4, 0, 4, 0, 4.25, 0));
  recipe.padding = {6, 6, 6};
  recipe.blue_first = true;
  EXPECT_THAT(values({1, 1, 2, 1, 1, 0}), ElementsAre(2, 19, 0.5, 4, 0, 0.5));
  picture = picture.resized(1, 9);  // Pillow takes this one's columns first
  recipe.channels_last = true;
  recipe.type = DType::kF16;
  EXPECT_THAT(values({1, 1, 1, 3, 0, 1}), ElementsAre(2, 0.5, 0, 19, 4, 0.5, 2, 0.5, 0));
}

TEST_P(Feed, ABatchHoldsWhatEachPictureGivesAlone) {
  const PictureFeed resize = feed(bytes_by(Resampling::kPillowBilinear));
  const std::vector<Picture> pictures{pattern(3, 2), pattern(1500, 900), pattern(1, 70), pattern(640, 480)};
  const Tensor batch = on_host(resize(pictures, std::vector<Placement>(pictures.size(), {200, 150})));
  ASSERT_EQ(batch.shape(), (Shape{4, 150, 200, 3}));
  const size_t each = batch.bytes() / pictures.size();
  for (size_t i = 0; i < pictures.size(); ++i) {
    const Picture alone = pictures[i].resized(200, 150);
    EXPECT_TRUE(std::ranges::equal(batch.values<uint8_t>().subspan(i * each, each), alone.bytes())) << i;
  }
}

TEST_P(Feed, UsesMemoryAgainOnlyOnceItsTensorIsGone) {
  const PictureFeed resize = feed({});
  Tensor first = resize(pattern(9, 9), {40, 40});
  const void* address = first.data();
  const Tensor second = resize(pattern(9, 9), {40, 40});
  EXPECT_NE(second.data(), address);
  first = {};
  EXPECT_EQ(resize(pattern(9, 9), {30, 41}).data(), address);
}

TEST_P(Feed, RefusesAPictureThatOverhangsItsCanvas) {
  EXPECT_THAT(complaint([&] { feed({})(pattern(9, 9), {8, 8, 10, 10, 3, 0}); }), HasSubstr("canvas of 10x10"));
  EXPECT_THAT(complaint([&] { feed({.type = DType::kI64}); }), HasSubstr("not as int64"));
}

INSTANTIATE_TEST_SUITE_P(On, Feed, ::testing::Values("reference", "cuda"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace pliant::testing
