#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Huffman codes as a sequential JPEG file has them: enough to step over a block, and to write a DC difference.
namespace pliant::jpeg {

struct HuffmanTable {
  static constexpr int kLongestCode = 16;

  /// How many codes have 1 to 16 bits.
  std::array<uint8_t, kLongestCode> counts{};
  /// In the order of their codes.
  std::vector<uint8_t> symbols;

  bool operator==(const HuffmanTable&) const = default;
};

/// `table` with codes for all DC differences, as far as there is room. Its own codes stay as they are.
HuffmanTable with_all_differences(HuffmanTable table);

/// Reads bytes whose stuffing is gone. It checks no bounds, and looks up to 16 bytes ahead.
class BitReader {
 public:
  BitReader(const std::string& bytes, size_t position);

  size_t position() const { return 8 * static_cast<size_t>(next_ - start_) - held_; }
  /// `count` is 1 to 24.
  uint32_t peek(int count) const { return static_cast<uint32_t>(window_ >> (64 - count)); }
  /// `count` is at most 32.
  void drop(int count);

 private:
  const char* start_;
  const char* next_;
  uint64_t window_ = 0;
  unsigned held_ = 0;
};

class BitWriter {
 public:
  /// `count` is at most 32.
  void put(uint32_t bits, int count);
  /// Takes all that lies between the reader's position and `end`.
  void copy(BitReader& from, size_t end);
  /// Fills the last byte, and appends all to `file` with a zero stuffed after each 0xff.
  void finish(std::string& file);

 private:
  std::string bytes_;
  size_t whole_bytes_ = 0;
  uint64_t window_ = 0;
  int held_ = 0;
};

/// Finds a table's codes.
class Codes {
 protected:
  static constexpr int kQuickBits = 11;

  struct Code {
    uint16_t bits = 0;
    /// 0 if there is no such code.
    uint8_t length = 0;
    uint8_t symbol = 0;
  };

  explicit Codes(const HuffmanTable& table);
  Code code_at(uint32_t next_16_bits) const;

  std::vector<Code> codes_;
  std::array<Code, 1 << kQuickBits> short_codes_{};
};

/// Both functions return false where the table has no code.
class DcCodes : Codes {
 public:
  explicit DcCodes(const HuffmanTable& table) : Codes(table) {}

  bool read_difference(BitReader& bits, int& difference) const;
  bool write_difference(int difference, BitWriter& bits) const;
};

class AcCodes : Codes {
 public:
  explicit AcCodes(const HuffmanTable& table);

  /// Steps over a block's 63 coefficients. False at bits that are no code.
  bool skip_block(BitReader& reader) const;

 private:
  /// The codes that fit into kQuickBits, taken as one, since each lookup must wait for the last.
  struct alignas(4) Stride {
    uint8_t bits = 0;
    uint8_t coefficients = 0;
    uint8_t coefficients_before_last = 0;
  };

  Stride stride_at(uint32_t quick_bits) const;

  std::array<Stride, 1 << kQuickBits> strides_{};
};

}  // namespace pliant::jpeg
