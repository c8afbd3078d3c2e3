#include "base/file.h"
#include "formats/json_limits.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "support/repeated.h"
#include "support/scratch.h"
#include "support/tensors.h"

// npy, npz and safetensors. tests/python/test_formats.py checks the first two against NumPy.
namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::string npy(const std::string& dict, const std::string& data) {
  return "\x93NUMPY\1\0"s + static_cast<char>(dict.size()) + '\0' + dict + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

template <typename T>
std::vector<T> list_of(const Tensor& tensor) {
  const Tensor converted = tensor.converted(dtype_of<T>());
  return {converted.values<T>().begin(), converted.values<T>().end()};
}

TEST(Npy, ReadsBigEndianFortranOrder) {
  const Tensor tensor = decode_npy(
      npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L), }\n", "\0\1\0\4\0\2\0\5\0\3\1\0"s), "a.npy");
  EXPECT_EQ(tensor.shape(), (Shape{2, 3}));
  EXPECT_THAT(list_of<int16_t>(tensor), ElementsAre(1, 2, 3, 4, 5, 256));
}

TEST(Npy, RefusesWhatIsNotAnArrayOfNumbers) {
  const auto about = [](const std::string& type, const std::string& shape) {
    const std::string dict = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}";
    return complaint([&] { decode_npy(npy(dict, "12345678"), "a.npy"); });
  };
  EXPECT_THAT(about("'|O'", "(1,)"), HasSubstr("Python objects"));
  EXPECT_THAT(about("[('a', '<f4')]", "(1,)"), HasSubstr("records"));
  EXPECT_THAT(about("'<c8'", "(1,)"), HasSubstr("'<c8'"));
  EXPECT_THAT(about("'<f4'", "(1000000000000,)"), HasSubstr("truncated"));
  EXPECT_THAT(about("'<f4'", "(4294967296, 4294967296)"), HasSubstr("too large"));
}

TEST(Npy, SurvivesTruncationAndDamage) {
  const std::string whole = encode_npy(random_tensor({2, 3}, 1));
  for (size_t size = 6; size < whole.size(); ++size) {
    EXPECT_THAT(complaint([&] { decode_npy(whole.substr(0, size), "a.npy"); }), HasSubstr("truncated"));
  }
  EXPECT_GT(refusals_of_damaged(whole, 3000, [](const std::string& bytes) { decode_npy(bytes, "a.npy"); }), 500);
}

TEST(Npz, KeepsNamesShapesAndValues) {
  const Scratch scratch;
  const Tensors written{{"/head/Conv:0", random_tensor({2, 3, 4}, 1)},
                        {"scalar", Tensor::of<int64_t>({}, {-7})},
                        {"émpty", Tensor(DType::kF16, {0, 4})}};
  write_npz(scratch.path("a.npz"), written);
  const Tensors read = read_npz(scratch.path("a.npz"));
  ASSERT_EQ(read.size(), written.size());
  for (const auto& [name, tensor] : written) EXPECT_EQ(encode_npy(read.at(name)), encode_npy(tensor)) << name;
}

TEST(Npz, NoticesDamage) {
  const Scratch scratch;
  write_npz(scratch.path("a.npz"), {{"x", random_tensor({100}, 1)}});
  std::string bytes = read_text(scratch.path("a.npz"));
  const auto read = [&](const std::string& damaged) { read_npz(scratch.write("b.npz", damaged)); };
  EXPECT_THAT(complaint([&] { read(bytes.substr(0, 300)); }), HasSubstr("truncated"));
  EXPECT_GT(refusals_of_damaged(bytes, 300, read), 200);
  bytes[300] ^= 1;
  EXPECT_THAT(complaint([&] { read(bytes); }), HasSubstr("CRC"));
}

const std::string kTwoWeights =
    safetensors(R"({"__metadata__":{"format":"pt"},"a":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                R"("b":{"dtype":"BF16","shape":[1,1],"data_offsets":[4,6]}}  )",
                "\0\x3c\0\xc0\x40\x40"s);

TEST(Safetensors, ReadsHalfTypes) {
  const Scratch scratch;
  const Tensors weights = read_safetensors(scratch.write("w", kTwoWeights));
  ASSERT_EQ(weights.size(), 2);
  EXPECT_THAT(list_of<float>(weights.at("a")), ElementsAre(1, -2));
  EXPECT_THAT(list_of<float>(weights.at("b")), ElementsAre(3));
  EXPECT_EQ(weights.at("b").shape(), (Shape{1, 1}));
}

TEST(Safetensors, SurvivesTruncationAndDamage) {
  const Scratch scratch;
  const auto read = [&](const std::string& bytes) { read_safetensors(scratch.write("w", bytes)); };
  for (size_t size = 9; size < kTwoWeights.size(); ++size) {
    EXPECT_THAT(complaint([&] { read(kTwoWeights.substr(0, size)); }), HasSubstr("truncated"));
  }
  EXPECT_GT(refusals_of_damaged(kTwoWeights, 1000, read), 500);
  const auto about = [&](const std::string& entry) {
    return complaint([&] { read(safetensors(R"({"a":)" + entry + "}", "1234")); });
  };
  EXPECT_THAT(about(R"({"dtype":"F32","shape":[2],"data_offsets":[0,4]})"), HasSubstr("'a': float32 2 takes 8 bytes"));
  EXPECT_THAT(about(R"({"dtype":"F32","shape":[1],"data_offsets":[-4,0]})"), HasSubstr("data_offsets"));
  EXPECT_THAT(about(R"({"dtype":"F8_E4M3","shape":[4],"data_offsets":[0,4]})"), HasSubstr("F8_E4M3"));
  EXPECT_THAT(about("7"), HasSubstr("'a'"));
  EXPECT_THAT(about(std::string(100'000, '[')), HasSubstr("nested"));
}

TEST(JsonLimits, CountOnlyWhatLiesOutsideStringsAndComments) {
  const auto about = [](const std::string& text) { return complaint([&] { check_json_limits(text, "it", 2); }); };
  const std::string deepest(64, '[');
  EXPECT_EQ(about(deepest + R"("[\"[" /*/[*/ //[)"), "no error");
  for (const char* between : {"", R"("]")", R"("\\")", "/*\"]*/", "//\"]\n", "//\"]\r"})
    EXPECT_EQ(about(deepest + between + "{"), "it is nested more than 64 deep") << between;
  EXPECT_EQ(about(R"({"a": {"b": 1, "c": 2}, "d": ":"})"), "no error");
  EXPECT_EQ(about(R"({"a": {}, "b": 1, "c": 2})"), "it has an object of more than 2 keys");
  EXPECT_EQ(about("[" + repeated(std::string(1000, ','), 20'000)), "it holds more than 20000000 values");
}

}  // namespace
}  // namespace pliant::testing
