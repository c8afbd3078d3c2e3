#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/picture/jpeg_codes.h"

namespace pliant::jpeg {

/// What the header says of a file with one sequential, Huffman-coded scan. A unit is the standard's MCU.
struct Scan {
  static constexpr size_t kMostComponents = 4;

  struct Component {
    int blocks_in_unit;
    int dc_table_number;
    HuffmanTable dc;
    HuffmanTable ac;
  };

  /// Where the codes begin in the file.
  size_t offset;
  int height;
  int unit_height;
  int units_across;
  /// 0 if it never restarts.
  int units_between_restarts;
  std::vector<Component> components;

  int rows() const { return (height + unit_height - 1) / unit_height; }
};

/// Cuts a JPEG file without loss into files of some rows of units each, which threads can then decode apart. Finding
/// where the rows start takes a fraction of the time that decoding does. It gives up on anything irregular.
class Slicer {
 public:
  Slicer(std::string_view file, Scan scan, size_t scouts);

  /// Other threads may call it, once for each scout, to spare find_rows that stretch of the file. A scout starts
  /// anywhere, and soon falls into step with the true units, as Huffman codes do.
  void scout(size_t index);
  /// Reads on until the rows before `end` are known. Not to be called again after false.
  bool find_rows(int end);
  /// Other threads may call it, for known rows, while find_rows goes on.
  std::optional<std::string> slice(int first, int end) const;

 private:
  /// Each component's DC coefficient, which the next block is coded against.
  using Predictions = std::array<int, Scan::kMostComponents>;

  /// Units of one row, with no restart among them. Positions count bits.
  struct Run {
    size_t begin;
    size_t end;
    Predictions before;
    Predictions after;
  };

  /// What a unit would be that began there.
  struct Unit {
    size_t begin;
    size_t end;
    Predictions differences;
  };

  struct Stretch {
    std::vector<Unit> units;
    std::atomic<bool> is_scouted = false;
    size_t units_passed = 0;
  };

  struct Coding {
    int blocks;
    DcCodes dc;
    AcCodes ac;
  };

  bool copy_header(std::string_view header);
  void remove_stuffing(std::string_view codes);
  bool restart();
  std::optional<Unit> read_unit(size_t position) const;
  std::optional<Unit> next_unit();
  bool skip_units(size_t count);
  bool append(const Run& run, const Predictions& written, BitWriter& writer) const;

  Scan scan_;
  std::vector<Coding> codings_;
  /// A slice's header, or empty if the file's could not be followed.
  std::string header_;
  size_t height_offset_ = 0;
  std::string codes_;
  size_t code_bits_ = 0;
  std::vector<size_t> restart_positions_;

  /// Equal parts of the codes. The first has no scout.
  std::vector<Stretch> stretches_;
  size_t stretch_bits_ = 0;

  std::vector<std::vector<Run>> rows_;
  int known_rows_ = 0;
  size_t known_units_ = 0;
  size_t position_ = 0;
  Predictions predictions_{};
};

}  // namespace pliant::jpeg
