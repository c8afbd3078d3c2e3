#include "tasks/picture/jpeg_codes.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

namespace pliant::jpeg {
namespace {

constexpr int kLongestCode = HuffmanTable::kLongestCode;
constexpr int kCoefficients = 64;
constexpr int kMostDifferenceBits = 11;

/// An AC symbol holds a run of zeros, and the size of the number that follows its code.
int number_bits(uint8_t symbol) { return symbol & 15; }

int coefficients_in(uint8_t symbol) {
  const int zeros = symbol >> 4;
  const bool ends_block = number_bits(symbol) == 0 && zeros != 15;
  return ends_block ? kCoefficients : zeros + 1;
}

}  // namespace

// No table uses the code of all ones, so longer codes can follow its last.
HuffmanTable with_all_differences(HuffmanTable table) {
  int room = (1 << kLongestCode) - 1;
  for (int length = 1; length <= kLongestCode; ++length) room -= table.counts[length - 1] << (kLongestCode - length);
  for (uint8_t size = 0; size <= kMostDifferenceBits && room > 0 && table.counts.back() < UINT8_MAX; ++size) {
    if (std::ranges::count(table.symbols, size) > 0) continue;
    table.symbols.push_back(size);
    ++table.counts.back();
    --room;
  }
  return table;
}

BitReader::BitReader(const std::string& bytes, size_t position) : start_(bytes.data()), next_(start_ + position / 8) {
  drop(0);
  drop(static_cast<int>(position % 8));
}

// It tops the window up to 56 bits or more, with no branch to mispredict.
void BitReader::drop(int count) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t ahead = 0;
  std::memcpy(&ahead, next_, sizeof(ahead));
  window_ = (window_ | __builtin_bswap64(ahead) >> held_) << count;
  next_ += (63 - held_) / 8;
  held_ = (held_ | 56) - count;
}

void BitWriter::put(uint32_t bits, int count) {
  if (count == 0) return;
  if (whole_bytes_ + sizeof(window_) > bytes_.size()) bytes_.resize(2 * bytes_.size() + sizeof(window_));
  window_ = window_ << count | bits;
  held_ += count;
  const uint64_t stored = __builtin_bswap64(window_ << (64 - held_));
  std::memcpy(&bytes_[whole_bytes_], &stored, sizeof(stored));
  whole_bytes_ += held_ / 8;
  held_ %= 8;
}

void BitWriter::copy(BitReader& from, size_t end) {
  for (size_t left = end - from.position(); left > 0;) {
    const auto count = static_cast<int>(std::min<size_t>(left, 24));
    put(from.peek(count), count);
    from.drop(count);
    left -= count;
  }
}

void BitWriter::finish(std::string& file) {
  put(0x7f, 7);
  for (std::string_view left(bytes_.data(), whole_bytes_); !left.empty();) {
    const size_t count = std::min(left.find('\xff'), left.size() - 1) + 1;
    file += left.substr(0, count);
    if (file.back() == '\xff') file += '\0';
    left.remove_prefix(count);
  }
}

Codes::Codes(const HuffmanTable& table) : codes_(table.symbols.size()) {
  uint32_t next = 0;
  size_t count = 0;
  for (uint8_t length = 1; length <= kLongestCode; ++length, next <<= 1) {
    for (int i = 0; i < table.counts[length - 1] && next >> length == 0; ++i, ++next, ++count) {
      codes_.at(count) = {static_cast<uint16_t>(next), length, table.symbols[count]};
      const int spare = kQuickBits - length;
      if (spare >= 0) std::fill_n(&short_codes_[next << spare], 1 << spare, codes_[count]);
    }
  }
  codes_.resize(count);  // a damaged table can have more codes than there is room for
}

Codes::Code Codes::code_at(uint32_t next_16_bits) const {
  if (const Code code = short_codes_[next_16_bits >> (kLongestCode - kQuickBits)]; code.length > 0) return code;
  const auto end_of = [](const Code& code) { return (code.bits + 1U) << (kLongestCode - code.length); };
  const auto found = std::ranges::upper_bound(codes_, next_16_bits, {}, end_of);
  return found == codes_.end() ? Code{} : *found;
}

bool DcCodes::read_difference(BitReader& bits, int& difference) const {
  const Code code = code_at(bits.peek(kLongestCode));
  const int size = code.symbol;
  if (code.length == 0 || size > kMostDifferenceBits) return false;
  bits.drop(code.length);
  const auto number = static_cast<int>(bits.peek(kMostDifferenceBits) >> (kMostDifferenceBits - size));
  bits.drop(size);
  difference = 2 * number >= 1 << size ? number : number + 1 - (1 << size);
  return true;
}

bool DcCodes::write_difference(int difference, BitWriter& bits) const {
  const auto size = static_cast<int>(std::bit_width(static_cast<unsigned>(std::abs(difference))));
  const auto code = std::ranges::find(codes_, size, &Code::symbol);
  if (code == codes_.end() || size > kMostDifferenceBits) return false;
  bits.put(code->bits, code->length);
  bits.put(difference >= 0 ? difference : difference - 1 + (1 << size), size);
  return true;
}

AcCodes::AcCodes(const HuffmanTable& table) : Codes(table) {
  for (uint32_t bits = 0; bits < strides_.size(); ++bits) strides_[bits] = stride_at(bits);
}

AcCodes::Stride AcCodes::stride_at(uint32_t quick_bits) const {
  Stride stride{.coefficients_before_last = kCoefficients};  // never taken
  while (stride.bits < kQuickBits && stride.coefficients < kCoefficients) {
    const Code code = short_codes_[(quick_bits << stride.bits) % short_codes_.size()];
    if (code.length == 0 || stride.bits + code.length > kQuickBits) break;
    stride.coefficients_before_last = stride.coefficients;
    stride.coefficients += coefficients_in(code.symbol);
    stride.bits += code.length + number_bits(code.symbol);
  }
  return stride;
}

bool AcCodes::skip_block(BitReader& reader) const {
  BitReader bits = reader;  // a copy stays in registers
  for (int done = 1; done < kCoefficients;) {
    const Stride& stride = strides_[bits.peek(kQuickBits)];
    // A block can end by being full, and then the stride's later codes belong to the next one.
    if (done + stride.coefficients_before_last < kCoefficients) [[likely]] {
      done += stride.coefficients;
      bits.drop(stride.bits);
    } else {
      const Code code = code_at(bits.peek(kLongestCode));
      if (code.length == 0) return false;
      done += coefficients_in(code.symbol);
      bits.drop(code.length + number_bits(code.symbol));
    }
  }
  reader = bits;
  return true;
}

}  // namespace pliant::jpeg
