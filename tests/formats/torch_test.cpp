#include <cstring>

#include "formats/checkpoint.h"
#include "formats/torch/tensors.h"
#include "formats/zip.h"
#include "support/repeated.h"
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
  EXPECT_THAT(complaint_about(dictionary(text("engine") + number(3) + text("input_names") + number(3))),
              HasSubstr("a saved TRTModule"));
  EXPECT_THAT(complaint_about("\xFF"), HasSubstr("unknown instruction 0xff"));
}

TEST_F(Torch, OnlyContainersTakeItems) {
  const auto beside_a_weight = [&](const std::string& value) {
    return complaint_about(dictionary(text("w") + kMatrix + text("extra") + value));
  };
  for (const std::string& value : {text("words"), number(1), "N"s, "]"s})
    EXPECT_THAT(beside_a_weight(value + text("key") + number(1) + "s"), HasSubstr("a value that is no dictionary"));
  EXPECT_THAT(beside_a_weight("}" + number(1) + "a"), HasSubstr("a value that is no list"));
}

// In these, "q\1" remembers an object and "h\1" uses it again.
TEST_F(Torch, LimitsWhatSharedObjectsSpellOut) {
  const std::string pairs = tuple(tuple("]q\1" + repeated("h\1", 999)) + "q\2") + "q\3";
  const std::string long_pair = "h\1(N" + std::string(99'999, '2') + "e";
  EXPECT_THAT(complaint_about(pairs + long_pair + "ccollections\nOrderedDict\nh\3R"),
              HasSubstr("more than 20000000 steps"));

  const std::string wide_state = dictionary("N" + std::string(19'999, '2')) + "q\1";
  EXPECT_THAT(complaint_about(wide_state + dictionary(repeated("N}h\1b", 1001))), HasSubstr("spells out more than"));
}

TEST_F(Torch, LimitsTheCopiesOfOneStorage) {
  const std::string bytes = pickled(view(0, {3, 2}, {1, 3}));
  pickle::Reader reader(bytes);
  const pickle::Object& turned = reader.next();
  const std::string storage = six_floats();
  Allowance copies(2 * storage.size(), "too many copies");
  const auto copy = [&] {
    torch::rebuild_tensor(
        turned,
        [&](std::string_view) {
          return SharedBytes{storage, nullptr};
        },
        copies);
  };
  EXPECT_EQ(complaint(copy), "no error");
  EXPECT_EQ(complaint(copy), "no error");
  EXPECT_EQ(complaint(copy), "too many copies");
}

/// An archive whose directory gives its `count` entries these sizes, and says that they are deflated.
std::string claiming(const std::string& name, int count, uint32_t packed, uint32_t unpacked) {
  std::map<std::string, std::string> entries{{name, "12345678"}};
  for (int i = 1; i < count; ++i) entries[std::to_string(i)] = "12345678";
  std::string bytes = zip_bytes("a.zip", entries);
  for (size_t at = 0; (at = bytes.find("PK\1\2", at)) != std::string::npos; ++at) {
    bytes[at + 10] = 8;
    std::memcpy(&bytes[at + 20], &packed, sizeof packed);
    std::memcpy(&bytes[at + 24], &unpacked, sizeof unpacked);
  }
  return bytes;
}

TEST_F(Torch, AnArchiveIsRefusedBeforeItIsUnpacked) {
  const auto about = [&](int count, uint32_t packed, uint32_t unpacked) {
    return complaint(
        [&] { open_checkpoint(scratch_.write("a.pth", claiming("a/data.pkl", count, packed, unpacked))); });
  };
  EXPECT_THAT(about(5, 8, 4'000'000'000), HasSubstr("unpacks to more than 16 GiB"));
  EXPECT_THAT(about(4, 8, 4'000'000'000), HasSubstr("data.pkl is over 1 GiB"));
  EXPECT_THAT(about(5, 300, 300), HasSubstr("its entries take more bytes than it has"));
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
