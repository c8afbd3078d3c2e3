#include "formats/identify.h"

#include <cstdint>
#include <cstring>

#include "base/fail.h"
#include "base/letter_case.h"
#include "formats/engine/layout.h"

namespace pliant {
namespace {

using namespace std::string_view_literals;

struct Identity {
  FileKind kind;
  std::string_view name;
  std::string_view advice;
};

struct Signature {
  size_t offset;
  std::string_view magic;
  Identity identity;
};

constexpr std::string_view kFetchAgain = "download or copy it again";
constexpr Identity kTensorRt{FileKind::kTensorRt, "a TensorRT engine",
                             "only TensorRT can read it; use the ONNX file that it was built from"};
constexpr std::string_view kTorchMagic = "\x8A\x0A\x6C\xFC\x9C\x46";
constexpr Identity kLegacyTorch{FileKind::kLegacyTorch, "a PyTorch checkpoint", ""};

constexpr Signature kSignatures[] = {
    {0,
     "version https://git-lfs",
     {FileKind::kLfsPointer, "a Git LFS pointer", "run 'git lfs pull' in its repository to fetch the real file"}},
    {0, stored::kMagic, {FileKind::kEngine, "a pliant engine", ""}},
    {0, "ptrt", kTensorRt},
    {0, "ftrt", kTensorRt},
    {0, "\x93NUMPY", {FileKind::kNpy, "a NumPy array", ""}},
    {0, "PK\x03\x04", {FileKind::kZip, "a zip archive (as .npz files and PyTorch checkpoints are)", ""}},
    {0, "PK\x05\x06", {FileKind::kZip, "an empty zip archive", ""}},
    {0, "\xFF\xD8\xFF", {FileKind::kJpeg, "a JPEG picture", ""}},
    {0, "\x89PNG", {FileKind::kPng, "a PNG picture", ""}},
    {8, "WEBPVP8", {FileKind::kWebp, "a WebP picture", ""}},
    {0, "BM", {FileKind::kBmp, "a BMP picture", ""}},
    {0, "GIF8", {FileKind::kOther, "a GIF picture", ""}},
    {0, "II*\0"sv, {FileKind::kOther, "a TIFF picture", ""}},
    {0, "MM\0*"sv, {FileKind::kOther, "a TIFF picture", ""}},
    {4, "ftypheic", {FileKind::kOther, "a HEIC picture", ""}},
    {4, "ftypavif", {FileKind::kOther, "an AVIF picture", ""}},
    {0, "%PDF", {FileKind::kOther, "a PDF document", ""}},
    {0, "\x1F\x8B", {FileKind::kOther, "a gzip archive", "unpack it first"}},
    {2, kTorchMagic, kLegacyTorch},
    {11, kTorchMagic, kLegacyTorch},  // after the frame that pickles have from protocol 4 on
    {0, "\x89HDF", {FileKind::kOther, "an HDF5 file (as Keras models are)", ""}},
    {0, "GGUF", {FileKind::kOther, "a GGUF model", ""}},
    {4, "TFL3", {FileKind::kOther, "a TensorFlow Lite model", ""}},
    {4, "ORTM", {FileKind::kOther, "a model in ONNX Runtime's own format", "use the .onnx file that it was made from"}},
};

bool has_at(std::string_view bytes, size_t offset, std::string_view magic) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(magic);
}

/// Ultralytics puts a length and that much JSON before the engine.
bool is_wrapped_engine(std::string_view bytes) {
  if (!has_at(bytes, 4, "{")) return false;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  return has_at(bytes, size_t{4} + length, "ftrt") || has_at(bytes, size_t{4} + length, "ptrt");
}

Identity identity_of(std::string_view bytes) {
  if (bytes.empty()) return {FileKind::kEmpty, "an empty file", kFetchAgain};
  // A safetensors header's length can spell any short signature, so it goes first.
  if (has_at(bytes, 4, "\0\0\0\0{"sv)) return {FileKind::kSafetensors, "a safetensors file", ""};
  if (is_wrapped_engine(bytes)) return kTensorRt;
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  for (const Signature& signature : kSignatures) {
    if (has_at(bytes, signature.offset, signature.magic)) return signature.identity;
  }
  const std::string_view start = bytes.substr(0, 256);
  const size_t first = start.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {FileKind::kUnknown, "", ""};
  if (start[first] == '<') {
    return {FileKind::kHtml, "an HTML page", "the download saved a web page; fetch the raw file's address instead"};
  }
  if (start[first] == '{') return {FileKind::kJson, "JSON text", ""};
  return {FileKind::kUnknown, "", ""};
}

}  // namespace

FileKind identify(std::string_view bytes) { return identity_of(bytes).kind; }

void refuse_stand_in(const std::string& path, std::string_view bytes, std::string_view expected) {
  const FileKind kind = identify(bytes);
  // A list may well start with "<unk>".
  const std::string start = lower_case(bytes.substr(0, 4096));
  const auto has = [&](std::string_view tag) { return start.find(tag) != std::string::npos; };
  const bool is_page = kind == FileKind::kHtml && (has("<html") || has("<!doctype html"));
  if (is_page || kind == FileKind::kLfsPointer || kind == FileKind::kTensorRt) fail_wrong_kind(path, bytes, expected);
}

void fail_wrong_kind(const std::string& path, std::string_view bytes, std::string_view expected) {
  const Identity identity = identity_of(bytes);
  if (identity.kind == FileKind::kUnknown) fail("{} is not {}", path, expected);
  fail("{} is {}, not {}{}{}", path, identity.name, expected, identity.advice.empty() ? "" : ": ", identity.advice);
}

}  // namespace pliant
