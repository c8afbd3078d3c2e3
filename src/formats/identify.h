#pragma once

#include <string>
#include <string_view>

namespace pliant {

enum class FileKind {
  kUnknown,
  kEmpty,
  kLfsPointer,
  kHtml,
  kJson,
  kEngine,
  kTensorRt,
  kSafetensors,
  kNpy,
  kZip,
  kLegacyTorch,  ///< What torch.save wrote before its files were zip archives.
  kJpeg,
  kPng,
  kWebp,
  kBmp,
  kOther,  ///< Known by name, and of no use to pliant.
};

/// What a file is, going by its first bytes. ONNX has no signature, so it is kUnknown.
FileKind identify(std::string_view bytes);

/// Throws an error that says what the file is instead of `expected`, such as "an ONNX model".
[[noreturn]] void fail_wrong_kind(const std::string& path, std::string_view bytes, std::string_view expected);

/// For a format that almost any bytes could pass for: throws as fail_wrong_kind does if the file is a Git LFS pointer,
/// a web page or a TensorRT engine.
void refuse_stand_in(const std::string& path, std::string_view bytes, std::string_view expected);

}  // namespace pliant
