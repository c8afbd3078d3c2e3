#include "tasks/picture/jpeg_slicer.h"

#include <algorithm>
#include <cstdlib>

#include "base/rounding.h"

namespace pliant::jpeg {
namespace {

constexpr uint8_t kBaselineFrame = 0xc0;
constexpr uint8_t kExtendedFrame = 0xc1;
constexpr uint8_t kHuffmanTables = 0xc4;
constexpr uint8_t kFirstRestart = 0xd0;
constexpr uint8_t kStartOfScan = 0xda;
constexpr uint8_t kQuantisationTables = 0xdb;
/// These two tell the colour space.
constexpr uint8_t kJfif = 0xe0;
constexpr uint8_t kAdobe = 0xee;
constexpr std::string_view kStartOfFile = "\xff\xd8";
constexpr std::string_view kEndOfFile = "\xff\xd9";
constexpr size_t kRestartMarkers = 8;

/// A block has 64 codes of at most 31 bits, and a reader looks 16 bytes ahead.
constexpr size_t kMostBlockBytes = 64 * 4 + 16;
/// Where a scout tries again, after bits that are no code.
constexpr size_t kScoutsLeap = 1024;
/// No picture of 8 bits has a DC coefficient near this.
constexpr int kLargestPrediction = 1 << 14;

std::string two_bytes(size_t number) { return {static_cast<char>(number >> 8), static_cast<char>(number)}; }

std::string dc_table_segment(int number, const HuffmanTable& table) {
  std::string contents{static_cast<char>(number)};
  contents.append(table.counts.begin(), table.counts.end()).append(table.symbols.begin(), table.symbols.end());
  return two_bytes(0xff00 | kHuffmanTables) + two_bytes(contents.size() + 2) + contents;
}

}  // namespace

Slicer::Slicer(std::string_view file, Scan scan, size_t scouts)
    : scan_(std::move(scan)), stretches_(scouts + 1), rows_(scan_.rows()) {
  // A slice starts from predictions of zero, so it needs differences that the file may not have.
  for (Scan::Component& component : scan_.components) component.dc = with_all_differences(component.dc);
  codings_.reserve(scan_.components.size());
  for (const Scan::Component& component : scan_.components) {
    // The colour components usually share their tables, which are slow to build.
    const auto twin = std::ranges::find_if(
        scan_.components, [&](const auto& other) { return other.dc == component.dc && other.ac == component.ac; });
    if (&*twin == &component) {
      codings_.push_back({component.blocks_in_unit, DcCodes(component.dc), AcCodes(component.ac)});
    } else {
      codings_.emplace_back(codings_[twin - scan_.components.begin()]).blocks = component.blocks_in_unit;
    }
  }
  if (!copy_header(file.substr(0, scan_.offset))) header_.clear();
  remove_stuffing(file.substr(scan_.offset));
  stretch_bits_ = code_bits_ / stretches_.size() + 1;
}

bool Slicer::copy_header(std::string_view header) {
  header_ = kStartOfFile;
  for (header.remove_prefix(kStartOfFile.size()); header.size() >= 4 && header[0] == '\xff';) {
    const auto marker = static_cast<uint8_t>(header[1]);
    const size_t length = 2 + 256 * static_cast<uint8_t>(header[2]) + static_cast<uint8_t>(header[3]);
    if (length > header.size()) return false;
    switch (marker) {
      case kStartOfScan:
        for (const Scan::Component& part : scan_.components) header_ += dc_table_segment(part.dc_table_number, part.dc);
        header_ += header;
        return length == header.size() && height_offset_ > 0 && height_offset_ + 2 <= header_.size();
      case kBaselineFrame:
      case kExtendedFrame: height_offset_ = header_.size() + 5; [[fallthrough]];
      case kHuffmanTables:
      case kQuantisationTables:
      case kJfif:
      case kAdobe: header_ += header.substr(0, length); break;
      default: break;
    }
    header.remove_prefix(length);
  }
  return false;
}

void Slicer::remove_stuffing(std::string_view codes) {
  size_t padding = 0;
  for (const Coding& coding : codings_) padding += coding.blocks * kMostBlockBytes;
  codes_.reserve(codes.size() + padding);
  while (true) {
    const size_t mark = codes.find('\xff');
    codes_ += codes.substr(0, mark);
    if (mark == std::string_view::npos || mark + 1 == codes.size()) break;
    const auto marker = static_cast<uint8_t>(codes[mark + 1]);
    if (marker == 0) {
      codes_ += '\xff';
    } else if (marker == kFirstRestart + restart_positions_.size() % kRestartMarkers) {
      restart_positions_.push_back(8 * codes_.size());
    } else {
      break;
    }
    codes.remove_prefix(mark + 2);
  }
  code_bits_ = 8 * codes_.size();
  codes_.append(padding, '\0');
}

bool Slicer::find_rows(int end) {
  if (header_.empty()) return false;
  const size_t interval = scan_.units_between_restarts > 0 ? scan_.units_between_restarts : SIZE_MAX;
  for (; known_rows_ < end; ++known_rows_) {
    for (size_t left = scan_.units_across; left > 0;) {
      const size_t count = std::min(left, interval - known_units_ % interval);
      if (known_units_ > 0 && known_units_ % interval == 0 && !restart()) return false;
      Run run{.begin = position_, .before = predictions_};
      if (!skip_units(count)) return false;
      const size_t restarts = known_units_ / interval;
      if (restarts < restart_positions_.size() && position_ > restart_positions_[restarts]) return false;
      run.end = position_;
      run.after = predictions_;
      rows_[known_rows_].push_back(run);
      known_units_ += count;
      left -= count;
    }
  }
  return true;
}

bool Slicer::restart() {
  const size_t index = known_units_ / scan_.units_between_restarts - 1;
  position_ = round_up(position_, 8);
  predictions_ = {};
  return index < restart_positions_.size() && restart_positions_[index] == position_;
}

std::optional<Slicer::Unit> Slicer::read_unit(size_t position) const {
  Unit unit{.begin = position};
  BitReader bits(codes_, position);
  for (size_t component = 0; component < codings_.size(); ++component) {
    const Coding& coding = codings_[component];
    for (int block = 0; block < coding.blocks; ++block) {
      int difference = 0;
      if (!coding.dc.read_difference(bits, difference) || !coding.ac.skip_block(bits)) return std::nullopt;
      unit.differences[component] += difference;
    }
  }
  unit.end = bits.position();
  return unit.end <= code_bits_ ? std::optional(unit) : std::nullopt;
}

void Slicer::scout(size_t index) {
  Stretch& stretch = stretches_.at(index + 1);
  const size_t most_units = 2 * rows_.size() * scan_.units_across / stretches_.size();
  const size_t end = std::min((index + 2) * stretch_bits_, code_bits_);
  for (size_t position = (index + 1) * stretch_bits_; position < end && stretch.units.size() < most_units;) {
    const auto restart = std::ranges::upper_bound(restart_positions_, position);
    const std::optional<Unit> unit = read_unit(position);
    if (unit) stretch.units.push_back(*unit);
    position = unit ? unit->end : position + kScoutsLeap;
    if (restart != restart_positions_.end() && position + 8 > *restart) position = *restart;
  }
  stretch.is_scouted = true;
}

std::optional<Slicer::Unit> Slicer::next_unit() {
  if (Stretch& stretch = stretches_[position_ / stretch_bits_]; stretch.is_scouted) {
    size_t& next = stretch.units_passed;
    while (next < stretch.units.size() && stretch.units[next].begin < position_) ++next;
    if (next < stretch.units.size() && stretch.units[next].begin == position_) return stretch.units[next];
  }
  return read_unit(position_);
}

bool Slicer::skip_units(size_t count) {
  for (; count > 0; --count) {
    const std::optional<Unit> unit = next_unit();
    if (!unit) return false;
    position_ = unit->end;
    for (size_t component = 0; component < codings_.size(); ++component) {
      predictions_[component] += unit->differences[component];
      if (std::abs(predictions_[component]) > kLargestPrediction) return false;
    }
  }
  return true;
}

// Only each component's first block is coded against something outside the run.
bool Slicer::append(const Run& run, const Predictions& written, BitWriter& writer) const {
  BitReader bits(codes_, run.begin);
  for (size_t component = 0; component < codings_.size() && run.before != written; ++component) {
    const Coding& coding = codings_[component];
    int difference = 0;
    coding.dc.read_difference(bits, difference);
    if (!coding.dc.write_difference(run.before[component] + difference - written[component], writer)) return false;
    BitReader ahead = bits;
    for (int block = 0; block < coding.blocks; ++block) {
      if (block > 0) coding.dc.read_difference(ahead, difference);
      coding.ac.skip_block(ahead);
    }
    writer.copy(bits, ahead.position());
  }
  writer.copy(bits, run.end);
  return true;
}

std::optional<std::string> Slicer::slice(int first, int end) const {
  std::string file = header_;
  file.replace(height_offset_, 2,
               two_bytes(std::min(end * scan_.unit_height, scan_.height) - first * scan_.unit_height));
  BitWriter writer;
  Predictions written{};
  for (int row = first; row < end; ++row) {
    for (const Run& run : rows_[row]) {
      if (!append(run, written, writer)) return std::nullopt;
      written = run.after;
    }
  }
  writer.finish(file);
  return file += kEndOfFile;
}

}  // namespace pliant::jpeg
