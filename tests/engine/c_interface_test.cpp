#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "engine/sample_model.h"
#include "pliant/engine.h"
#include "pliant/pliant.h"
#include "support/scratch.h"

namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

constexpr const char* kPath = "tests/engine/format_1.pliant";

Shape shape_of(const pliant_tensor& tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }

class CInterface : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(pliant_model_load(kPath, &model_), PLIANT_OK) << pliant_last_error(); }
  void TearDown() override {
    pliant_model_free(model_);
    pliant_engine_free(engine_);
    pliant_tensors_free(list_);
  }

  pliant_model* model_ = nullptr;
  pliant_engine* engine_ = nullptr;
  pliant_tensors* list_ = nullptr;
  Tensor x_ = eighths({2, 96}, 3);
  pliant_tensor input_{"x", PLIANT_FLOAT32, 2, x_.shape().data(), x_.data()};
};

TEST_F(CInterface, ListsTheInputs) {
  ASSERT_EQ(pliant_model_inputs(model_, "kinds", &list_), PLIANT_OK);
  ASSERT_EQ(pliant_tensors_count(list_), 2);
  EXPECT_STREQ(pliant_tensors_at(list_, 0)->name, "scalar");
  EXPECT_EQ(pliant_tensors_at(list_, 0)->type, PLIANT_INT64);
  EXPECT_THAT(shape_of(*pliant_tensors_at(list_, 1)), ElementsAre(0, -1, -1, 5));
  EXPECT_EQ(pliant_tensors_at(list_, 2), nullptr);
}

TEST_F(CInterface, ChecksShapes) {
  ASSERT_EQ(pliant_model_check(model_, "main", &input_, 1, &list_), PLIANT_OK);
  EXPECT_THAT(shape_of(*pliant_tensors_at(list_, 0)), ElementsAre(2, 4));
  const Shape narrow{2, 95};
  input_.shape = narrow.data();
  EXPECT_EQ(pliant_model_check(model_, "main", &input_, 1, nullptr), PLIANT_REFUSED);
  EXPECT_THAT(pliant_last_error(), HasSubstr("96"));
}

TEST_F(CInterface, RunsAfterTheModelIsFreedAndItsOutputsOutliveTheEngine) {
  ASSERT_EQ(pliant_engine_create(model_, "main", "reference", nullptr, 0, &engine_), PLIANT_OK);
  pliant_model_free(std::exchange(model_, nullptr));
  ASSERT_EQ(pliant_engine_run(engine_, &input_, 1, &list_), PLIANT_OK);
  pliant_engine_free(std::exchange(engine_, nullptr));

  const Tensor y = Engine(Model::load(kPath), {.device = "reference", .graph = "main"}).run({{"x", x_}}).at("y");
  const pliant_tensor& output = *pliant_tensors_at(list_, 0);
  ASSERT_EQ(shape_of(output), y.shape());
  EXPECT_THAT(y.values<float>(), ElementsAreArray(static_cast<const float*>(output.data), 8));
}

TEST_F(CInterface, TakesTheOptionsOfPrecision) {
  for (float& value : x_.values<float>()) value *= 1e6F;
  const auto status_with = [&](const pliant_engine_options& options) {
    pliant_engine_free(std::exchange(engine_, nullptr));
    pliant_tensors_free(std::exchange(list_, nullptr));
    const pliant_status status = pliant_engine_create_with(model_, &options, &engine_);
    return status != PLIANT_OK ? status : pliant_engine_run(engine_, &input_, 1, &list_);
  };
  const auto is_finite = [&] { return std::isfinite(*static_cast<const float*>(pliant_tensors_at(list_, 0)->data)); };
  const pliant_engine_options half{.graph = "product", .device = "reference", .precision = "fp16"};
  EXPECT_EQ(status_with(half), PLIANT_BAD_INPUT);
  EXPECT_THAT(pliant_last_error(), HasSubstr("fp16 gives NaN or infinite values"));

  pliant_engine_options options = half;
  options.allow_non_finite = 1;
  ASSERT_EQ(status_with(options), PLIANT_OK);
  EXPECT_FALSE(is_finite());

  options = half;
  options.precision = "bf16";
  ASSERT_EQ(status_with(options), PLIANT_OK);
  EXPECT_TRUE(is_finite());

  const std::array patterns{"*", "no such node"};
  options = half;
  options.keep_fp32 = patterns.data();
  options.keep_fp32_count = 1;
  ASSERT_EQ(status_with(options), PLIANT_OK);
  EXPECT_TRUE(is_finite());
  options.keep_fp32_count = 2;
  EXPECT_EQ(status_with(options), PLIANT_BAD_INPUT);
  EXPECT_THAT(pliant_last_error(), HasSubstr("'no such node' matches the name of no node"));
}

TEST_F(CInterface, Saves) {
  const Scratch scratch;
  ASSERT_EQ(pliant_model_save(model_, scratch.path("copy.pliant").c_str()), PLIANT_OK);
  EXPECT_EQ(spelled_out(*Model::load(scratch.path("copy.pliant")).data()), spelled_out(sample_model()));
}

TEST_F(CInterface, AWrongCallGivesAStatusAndAMessage) {
  const auto message = [](pliant_status status) {
    return std::string(status == PLIANT_BAD_INPUT ? pliant_last_error() : "another status");
  };
  pliant_model* missing = model_;
  EXPECT_THAT(message(pliant_model_load("missing.onnx", &missing)), HasSubstr("missing.onnx"));
  EXPECT_EQ(missing, nullptr);
  EXPECT_THAT(message(pliant_model_load(nullptr, &missing)), HasSubstr("'source' must not be null"));
  EXPECT_THAT(message(pliant_model_load(kPath, nullptr)), HasSubstr("'model' must not be null"));
  EXPECT_THAT(message(pliant_engine_create(model_, nullptr, "reference", nullptr, 0, &engine_)), HasSubstr("pick one"));
  EXPECT_THAT(message(pliant_engine_create(model_, "main", "reference", "int8", 0, &engine_)), HasSubstr("'int8'"));
  EXPECT_THAT(message(pliant_engine_run(nullptr, &input_, 1, &list_)), HasSubstr("'engine' must not be null"));

  ASSERT_EQ(pliant_engine_create(model_, "main", "reference", "fp32", 0, &engine_), PLIANT_OK);
  const std::array twice{input_, input_};
  EXPECT_THAT(message(pliant_engine_run(engine_, twice.data(), 2, &list_)), HasSubstr("given twice"));
  EXPECT_THAT(message(pliant_engine_run(engine_, nullptr, 0, &list_)), HasSubstr("'x' is missing"));
  input_.data = nullptr;
  EXPECT_THAT(message(pliant_engine_run(engine_, &input_, 1, &list_)), HasSubstr("null pointer"));
  input_.type = 8;
  EXPECT_THAT(message(pliant_engine_run(engine_, &input_, 1, &list_)), HasSubstr("has the type 8"));
}

}  // namespace
}  // namespace pliant::testing
