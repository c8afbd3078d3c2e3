// Elements as they are stored, and loads and stores of several at once.
#pragma once

#include "scalar.cuh"

namespace generated {

// A format has a size, the type in which its elements are computed, and conversions to and from their bits.
// `decode` takes the element numbered `part` of a word.

template <typename T>
struct Integer {
  using Value = Int64;
  static constexpr int kBytes = sizeof(T);
  static PLIANT_INLINE Value decode(unsigned long long word, int part) { return T(word >> 8 * kBytes * part); }
  static PLIANT_INLINE unsigned long long encode(Value value) { return wrapping(value) & ~0ull >> (64 - 8 * kBytes); }
};

struct Boolean {
  using Value = bool;
  static constexpr int kBytes = 1;
  static PLIANT_INLINE Value decode(unsigned word, int part) { return (word >> 8 * part & 0xff) != 0; }
  static PLIANT_INLINE unsigned encode(Value value) { return value; }
};

struct Half {
  using Value = float;
  static constexpr int kBytes = 2;
  static PLIANT_INLINE Value decode(unsigned word, int part) {
    unsigned short low, high;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(word));
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(part == 0 ? low : high));
    return value;
  }
  static PLIANT_INLINE unsigned encode(Value value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
};

struct BFloat {
  using Value = float;
  static constexpr int kBytes = 2;
  static PLIANT_INLINE Value decode(unsigned word, int part) { return __uint_as_float(word >> 16 * part << 16); }
  static PLIANT_INLINE unsigned encode(Value value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

struct Single {
  using Value = float;
  static constexpr int kBytes = 4;
  static PLIANT_INLINE Value decode(unsigned word, int) { return __uint_as_float(word); }
  static PLIANT_INLINE unsigned encode(Value value) { return __float_as_uint(value); }
};

struct Double {
  using Value = double;
  static constexpr int kBytes = 8;
  static PLIANT_INLINE Value decode(unsigned long long word, int) { return __longlong_as_double(word); }
  static PLIANT_INLINE unsigned long long encode(Value value) { return __double_as_longlong(value); }
};

template <typename Format>
PLIANT_INLINE typename Format::Value narrow(typename Format::Value value) {
  return Format::decode(Format::encode(value), 0);
}

// The word that holds `values[0]` and its neighbours.
template <typename Format>
PLIANT_INLINE unsigned encode_word(Format, const typename Format::Value* values, int count) {
  unsigned word = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) word |= unsigned(Format::encode(values[i])) << 8 * Format::kBytes * i;
  return word;
}

#if __CUDA_ARCH__ >= 800
PLIANT_INLINE unsigned encode_word(Half, const float* values, int count) {
  if (count == 1) return Half::encode(values[0]);
  unsigned word;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
  return word;
}

PLIANT_INLINE unsigned encode_word(BFloat, const float* values, int count) {
  if (count == 1) return BFloat::encode(values[0]);
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
  return word;
}
#endif

// A buffer. Even constants are read by plain loads: the compiler moves read-only ones past griddepcontrol.wait.
template <typename Format>
struct Array {
  char* bytes;

  template <typename Word, typename Index>
  PLIANT_INLINE Word* address(Index position) const {
    __builtin_assume(__isGlobal(bytes));
    return reinterpret_cast<Word*>(bytes + Int64(position) * Format::kBytes);
  }

  template <typename Word, typename Index>
  PLIANT_INLINE Word read(Index position, int word = 0) const {
    return address<Word>(position)[word];
  }
};

// The bits of neighbouring elements. Their position must be a multiple of their count, or of 16 bytes.
template <typename Format, int kCount>
struct Pack {
  using Value = typename Format::Value;
  static constexpr int kBytes = Format::kBytes * kCount;
  static constexpr int kWords = (kBytes + 3) / 4;
  unsigned words[kWords];

  // A pack of one gives its element to every lane.
  PLIANT_INLINE Value operator[](int lane) const {
    const int byte = lane % kCount * Format::kBytes;
    if constexpr (Format::kBytes == 8) {
      return Format::decode(static_cast<unsigned long long>(words[byte / 4 + 1]) << 32 | words[byte / 4], 0);
    } else {
      return Format::decode(words[byte / 4], byte % 4 / Format::kBytes);
    }
  }

  // Gives zeros, and touches no memory, unless `wanted`.
  template <typename Source, typename Index>
  PLIANT_INLINE void load(const Source& array, Index position, bool wanted) {
    if constexpr (kBytes == 1) {
      words[0] = wanted ? array.template read<unsigned char>(position) : 0;
    } else if constexpr (kBytes == 2) {
      words[0] = wanted ? array.template read<unsigned short>(position) : 0;
    } else if constexpr (kBytes == 4) {
      words[0] = wanted ? array.template read<unsigned>(position) : 0;
    } else if constexpr (kBytes == 8) {
      const uint2 pair = wanted ? array.template read<uint2>(position) : uint2{};
      words[0] = pair.x, words[1] = pair.y;
    } else {
#pragma unroll
      for (int i = 0; i < kWords; i += 4) {
        const uint4 quad = wanted ? array.template read<uint4>(position, i / 4) : uint4{};
        words[i] = quad.x, words[i + 1] = quad.y, words[i + 2] = quad.z, words[i + 3] = quad.w;
      }
    }
  }
};

// Elements from anywhere, one for each lane.
template <typename Format, int kCount>
struct Gathered {
  Pack<Format, 1> lanes[kCount];
  PLIANT_INLINE typename Format::Value operator[](int lane) const { return lanes[lane][0]; }
};

template <int kCount, typename Format, typename Index>
PLIANT_INLINE void store_pack(const Array<Format>& array, Index position, const typename Format::Value* values) {
  using Bits = Pack<Format, kCount>;
  unsigned words[Bits::kWords];
#pragma unroll
  for (int i = 0; i < Bits::kWords; ++i) {
    if constexpr (Format::kBytes == 8) {
      words[i] = Format::encode(values[i / 2]) >> i % 2 * 32;
    } else {
      constexpr int kInWord = Bits::kBytes < 4 ? kCount : 4 / Format::kBytes;
      words[i] = encode_word(Format(), values + i * kInWord, kInWord);
    }
  }
  if constexpr (Bits::kBytes == 1) {
    *array.template address<unsigned char>(position) = words[0];
  } else if constexpr (Bits::kBytes == 2) {
    *array.template address<unsigned short>(position) = words[0];
  } else if constexpr (Bits::kBytes == 4) {
    *array.template address<unsigned>(position) = words[0];
  } else if constexpr (Bits::kBytes == 8) {
    *array.template address<uint2>(position) = {words[0], words[1]};
  } else {
#pragma unroll
    for (int i = 0; i < Bits::kWords; i += 4) {
      array.template address<uint4>(position)[i / 4] = {words[i], words[i + 1], words[i + 2], words[i + 3]};
    }
  }
}

// A point of a step's iteration space: the first of a thread's lanes.
template <typename Index, int kRank>
struct Point {
  Index index[kRank];
  bool inside;
};

}  // namespace generated
