#pragma once

#include <csetjmp>
#include <string>
#include <string_view>

#include "pliant/picture.h"

// Decoders return the picture upright. Their errors do not name the file.
namespace pliant {

Picture decode_jpeg(std::string_view bytes);
Picture decode_png(std::string_view bytes);
Picture decode_webp(std::string_view bytes);
Picture decode_bmp(std::string_view bytes);

std::string encode_jpeg(const Picture& picture);
std::string encode_png(const Picture& picture);

/// Throws unless Picture::save knows the name's ending.
void check_picture_name(const std::string& path);

/// Runs calls into a C library that reports errors by longjmp, and says whether they finished. The jump skips
/// destructors, so `calls` must create no object that has one.
template <typename Calls>
bool completes(std::jmp_buf& escape, const Calls& calls) {
  if (setjmp(escape) != 0) return false;
  calls();
  return true;
}

}  // namespace pliant
