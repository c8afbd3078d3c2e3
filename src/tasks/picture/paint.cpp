#include "tasks/picture/paint.h"

#include <stb_easy_font.h>

#include <cmath>
#include <sstream>
#include <vector>

#include "base/unicode.h"

namespace pliant {
namespace {

constexpr Colour kPalette[] = {{0, 170, 255}, {255, 60, 160}, {60, 220, 90},  {255, 200, 0},   {160, 100, 255},
                               {0, 225, 210}, {255, 110, 40}, {190, 240, 50}, {255, 150, 200}, {70, 100, 255}};
/// In dots of the font.
constexpr float kLineHeight = 12;
constexpr float kMargin = 2;

/// Up to, but without, the far edges.
void fill(Picture& picture, const Box& box, const Colour& colour, float opacity) {
  paint(picture, {box.x1, box.y1, box.x2 - 1, box.y2 - 1}, colour, [&](int, int) { return opacity; });
}

/// The font has ASCII only.
std::string printable(std::string_view text) {
  std::string result;
  for (const char32_t letter : without_accents(decode_utf8(text))) {
    result += letter < ' ' ? ' ' : letter > '~' ? '?' : static_cast<char>(letter);
  }
  return result;
}

float dot_size(const Picture& picture) {
  return std::max(1.0F, std::round(static_cast<float>(std::max(picture.width(), picture.height())) / 450));
}

float width_in_dots(std::string text) { return static_cast<float>(stb_easy_font_width(text.data())); }

void draw_text(Picture& picture, float left, float top, std::string text, const Colour& colour) {
  struct Corner {
    float x, y, z;
    uint32_t colour;
  };
  using Stroke = std::array<Corner, 4>;
  constexpr size_t kMostStrokesInLetter = 32;
  const float dot = dot_size(picture);
  std::vector<Stroke> strokes(kMostStrokesInLetter * text.size());
  strokes.resize(stb_easy_font_print(kMargin, kMargin, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(strokes.size() * sizeof(Stroke))));
  for (const Stroke& stroke : strokes) {
    fill(picture,
         {left + dot * stroke[0].x, top + dot * stroke[0].y, left + dot * stroke[2].x, top + dot * stroke[2].y}, colour,
         1);
  }
}

std::vector<std::string> wrapped(const std::string& text, float width) {
  std::vector<std::string> lines;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (!lines.empty() && width_in_dots(lines.back() + " " + word) <= width) {
      lines.back() += " " + word;
    } else {
      lines.push_back(word);
    }
  }
  return lines;
}

}  // namespace

const Colour& colour_of(size_t index) { return kPalette[index % std::size(kPalette)]; }

int line_width(const Picture& picture) { return std::max(2, std::max(picture.width(), picture.height()) / 400); }

void blend(uint8_t* pixel, const Colour& colour, float opacity) {
  for (size_t i = 0; i < colour.size(); ++i) {
    pixel[i] = static_cast<uint8_t>(std::lround(pixel[i] + static_cast<float>(colour[i] - pixel[i]) * opacity));
  }
}

void draw_box(Picture& picture, const Box& box, const Colour& colour, float line) {
  constexpr float kOpacity = 0.9F;
  fill(picture, {box.x1, box.y1, box.x2, box.y1 + line}, colour, kOpacity);
  fill(picture, {box.x1, box.y2 - line, box.x2, box.y2}, colour, kOpacity);
  fill(picture, {box.x1, box.y1, box.x1 + line, box.y2}, colour, kOpacity);
  fill(picture, {box.x2 - line, box.y1, box.x2, box.y2}, colour, kOpacity);
}

void draw_label(Picture& picture, const Box& box, std::string_view text, const Colour& colour) {
  constexpr size_t kMostLetters = 200;
  const std::string letters = printable(text).substr(0, kMostLetters);
  const float width = dot_size(picture) * (width_in_dots(letters) + 2 * kMargin);
  const float height = dot_size(picture) * kLineHeight;
  const float left = std::floor(std::max(0.0F, std::min(box.x1, static_cast<float>(picture.width()) - width)));
  const float top = std::floor(std::max(0.0F, box.y1 - height));
  fill(picture, {left, top, left + width, top + height}, colour, 1);
  draw_text(picture, left, top, letters, kBlack);
}

void draw_subtitle(Picture& picture, std::string_view text) {
  const auto width = static_cast<float>(picture.width());
  const auto height = static_cast<float>(picture.height());
  const float dot = dot_size(picture);
  const std::vector<std::string> lines = wrapped(printable(text), width / dot - 2 * kMargin);
  float top = height - dot * kLineHeight * static_cast<float>(lines.size());
  fill(picture, {0, top, width, height}, kBlack, 0.7F);
  for (const std::string& line : lines) {
    draw_text(picture, 0, top, line, kWhite);
    top += dot * kLineHeight;
  }
}

}  // namespace pliant
