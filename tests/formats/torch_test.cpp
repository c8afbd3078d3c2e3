#include "formats/checkpoint.h"
#include "formats/zip.h"
#include "support/scratch.h"

// Files that PyTorch itself wrote are read in tests/python/test_checkpoints.py.
namespace pliant::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string text(const std::string& words) { return "U"s + static_cast<char>(words.size()) + words; }
std::string number(int value) { return "K"s + static_cast<char>(value); }
std::string tuple(const std::string& items) { return "(" + items + "t"; }
std::string dictionary(const std::string& entries) { return "}(" + entries + "u"; }
std::string pickled(const std::string& value) { return "\x80\x02" + value + "."; }

/// A view of a storage of the floats 0 to 5.
std::string view(int offset, std::pair<int, int> shape, std::pair<int, int> strides) {
  const std::string storage = tuple(text("storage") + "ctorch\nFloatStorage\n" + text("0") + text("cpu") + number(6));
  return "ctorch._utils\n_rebuild_tensor_v2\n" +
         tuple(storage + "Q" + number(offset) + tuple(number(shape.first) + number(shape.second)) +
               tuple(number(strides.first) + number(strides.second))) +
         "R";
}

const std::string kMatrix = view(0, {2, 3}, {3, 1});

std::string six_floats() {
  const float values[] = {0, 1, 2, 3, 4, 5};
  return {reinterpret_cast<const char*>(values), sizeof values};
}

std::string legacy_file(const std::string& root) {
  return pickled("\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19") + pickled(number(1)) + pickled("}") +
         pickled(root) + pickled(tuple(text("0"))) + "\6\0\0\0\0\0\0\0"s + six_floats();
}

class Torch : public ::testing::Test {
 protected:
  Checkpoint open(const std::string& root) {
    write_zip(scratch_.path("a.pth"), {{"a/data.pkl", pickled(root)}, {"a/data/0", six_floats()}});
    return open_checkpoint(scratch_.path("a.pth"));
  }
  std::string complaint_about(const std::string& root) {
    return complaint([&] { open(root); });
  }
  static std::vector<double> values(const Tensor& tensor) {
    const Tensor wide = tensor.converted(DType::kF64);
    return {wide.values<double>().begin(), wide.values<double>().end()};
  }

  Scratch scratch_;
};

TEST_F(Torch, ViewsOfOneStorageComeOutDense) {
  const Tensors weights = open(dictionary(text("whole") + kMatrix + text("turned") + view(0, {3, 2}, {1, 3}) +
                                          text("repeated") + view(4, {2, 2}, {0, 1})))
                              .weights;
  EXPECT_THAT(values(weights.at("whole")), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values(weights.at("turned")), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(values(weights.at("repeated")), ElementsAre(4, 5, 4, 5));
}

TEST_F(Torch, StoredWeightsStayInTheFile) {
  write_zip(scratch_.path("a.zip"), {{"first", "abc"}, {"second", std::string(1000, 'x')}});
  const auto file = MappedFile::open(scratch_.path("a.zip"));
  const SharedBytes entry = ZipArchive("a.zip", file).map("second");
  EXPECT_EQ(entry.bytes, std::string(1000, 'x'));
  EXPECT_EQ(entry.owner, file);
}

TEST_F(Torch, ATrainersWrappingIsTakenOff) {
  const Checkpoint checkpoint =
      open(dictionary(text("optimizer") + dictionary(text("step") + kMatrix) + text("state_dict") +
                      dictionary(text("module.w") + kMatrix) + text("meta") +
                      dictionary(text("CLASSES") + tuple(text("cat") + text("caf\xC3\xA9")))));
  EXPECT_THAT(checkpoint.weights, ElementsAre(::testing::Key("w")));
  EXPECT_THAT(checkpoint.extras.text_list("meta.CLASSES"), ElementsAre("cat", "caf\xC3\xA9"));
}

TEST_F(Torch, ADictionaryMayHoldItself) {
  EXPECT_EQ(open("}q\1(" + text("self") + "h\1" + text("w") + kMatrix + "u").weights.size(), 1);
}

TEST_F(Torch, SaysWhatIsWrong) {
  EXPECT_THAT(complaint_about(dictionary(text("w") + view(1, {2, 3}, {3, 1}))),
              HasSubstr("the weight 'w': its shape 2x3 does not fit the 6 elements"));
  EXPECT_THAT(complaint_about(kMatrix), HasSubstr("holds one tensor"));
  EXPECT_THAT(complaint_about(dictionary(text("epoch") + number(3))), HasSubstr("holds no weights"));
  EXPECT_THAT(complaint_about("\xFF"), HasSubstr("unknown instruction 0xff"));
}

TEST_F(Torch, DamagedFilesAreRefusedOrRead) {
  const std::string bytes = legacy_file(dictionary(text("w") + kMatrix + text("t") + view(0, {3, 2}, {1, 3})));
  const auto read = [&](const std::string& file) {
    for (const auto& [name, weight] : open_checkpoint(scratch_.write("a.pt", file)).weights) values(weight);
  };
  EXPECT_EQ(complaint([&] { read(bytes); }), "no error");
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_NE(complaint([&] { read(bytes.substr(0, size)); }), "no error");
  EXPECT_GT(refusals_of_damaged(bytes, 2000, read), 1000);
}

}  // namespace
}  // namespace pliant::testing
