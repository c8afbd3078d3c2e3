#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <thread>

// jerror.h needs jpeglib.h, which needs <cstdio>.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/fail.h"
#include "base/parallel.h"
#include "tasks/picture/codecs.h"
#include "tasks/picture/jpeg_slicer.h"
#include "tasks/picture/orientation.h"
#include "tasks/picture/size.h"

namespace pliant {
namespace {

constexpr int kQuality = 92;
constexpr int kExifMarker = JPEG_APP0 + 1;
/// More threads take as long to start as they save. A smaller band is not worth a thread.
constexpr size_t kMostBands = 10;
constexpr size_t kBandsForEachScout = 2;
constexpr size_t kLeastBandBytes = size_t{128} << 10;

/// By default libjpeg prints its errors and exits, and paints the rest of a truncated picture grey.
struct Errors : jpeg_error_mgr {
  Errors() : jpeg_error_mgr{} {
    jpeg_std_error(this);
    error_exit = [](j_common_ptr codec) { std::longjmp(static_cast<Errors*>(codec->err)->escape, 1); };
    emit_message = [](j_common_ptr codec, int /*level*/) {
      auto& errors = *static_cast<Errors*>(codec->err);
      if (errors.msg_code == JWRN_JPEG_EOF) errors.reached_end = true;
      if (errors.msg_code == JWRN_HIT_MARKER) codec->err->error_exit(codec);
    };
  }

  template <typename Codec, typename Calls>
  void run(Codec& codec, const Calls& calls) {
    if (completes(escape, calls)) return;
    if (reached_end) fail("it is truncated");
    std::array<char, JMSG_LENGTH_MAX> message{};
    format_message(reinterpret_cast<j_common_ptr>(&codec), message.data());
    fail("{}", message.data());
  }

  std::jmp_buf escape{};
  bool reached_end = false;
};

/// JPEG files store inks inverted, as Photoshop does: 255 is none.
void inks_to_rgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = static_cast<uint8_t>((inks[at + ink] * inks[at + 3] + 127) / 255);
  }
}

jpeg::HuffmanTable copy_of(const JHUFF_TBL& table) {
  jpeg::HuffmanTable copy;
  std::copy_n(table.bits + 1, copy.counts.size(), copy.counts.begin());
  copy.symbols.assign(table.huffval, table.huffval + std::accumulate(copy.counts.begin(), copy.counts.end(), 0));
  return copy;
}

/// A file whose header has been read.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : file_size_(bytes.size()) {
    errors_.run(codec_, [&] {
      jpeg_create_decompress(&codec_);
      jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&codec_, kExifMarker, 0xffff);
      jpeg_read_header(&codec_, TRUE);
    });
  }

  PictureSize size() const { return {static_cast<int>(codec_.image_width), static_cast<int>(codec_.image_height)}; }

  std::string_view exif() const {
    for (jpeg_saved_marker_ptr marker = codec_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) return data;
    }
    return {};
  }

  /// Absent unless the file is one sequential scan with its own Huffman tables.
  std::optional<jpeg::Scan> only_scan() {
    if (!is_one_huffman_scan() || errors_.reached_end) return std::nullopt;
    const bool is_interleaved = codec_.comps_in_scan > 1;
    const int unit_width = (is_interleaved ? codec_.max_h_samp_factor : 1) * DCTSIZE;
    jpeg::Scan scan{.offset = file_size_ - codec_.src->bytes_in_buffer,
                    .height = size().height,
                    .unit_height = (is_interleaved ? codec_.max_v_samp_factor : 1) * DCTSIZE,
                    .units_across = (size().width + unit_width - 1) / unit_width,
                    .units_between_restarts = static_cast<int>(codec_.restart_interval)};
    for (const jpeg_component_info* part : std::span(codec_.cur_comp_info, codec_.comps_in_scan)) {
      if (std::max(part->dc_tbl_no, part->ac_tbl_no) >= NUM_HUFF_TBLS) return std::nullopt;
      const JHUFF_TBL* dc = codec_.dc_huff_tbl_ptrs[part->dc_tbl_no];
      const JHUFF_TBL* ac = codec_.ac_huff_tbl_ptrs[part->ac_tbl_no];
      if (dc == nullptr || ac == nullptr) return std::nullopt;
      const int blocks = is_interleaved ? part->h_samp_factor * part->v_samp_factor : 1;
      scan.components.push_back({blocks, part->dc_tbl_no, copy_of(*dc), copy_of(*ac)});
    }
    return scan;
  }

  /// Once only. Puts the file's rows from `first` to before `end` into `picture`, all moved down by `shift`.
  void read_rows(int first, int end, Picture& picture, int shift) {
    const bool has_inks = codec_.out_color_space == JCS_CMYK;
    if (!has_inks) codec_.out_color_space = JCS_RGB;
    std::vector<uint8_t> spare(size_t{4} * picture.width());
    errors_.run(codec_, [&] {
      jpeg_start_decompress(&codec_);
      for (int y = 0; y < end; ++y) {
        JSAMPROW row = has_inks || y < first ? spare.data() : picture.pixel(0, y + shift);
        jpeg_read_scanlines(&codec_, &row, 1);
        if (has_inks && y >= first) inks_to_rgb(spare, picture.pixel(0, y + shift));
      }
    });
    // libjpeg does not complain of a file that is cut between two scans, or anywhere in arithmetic codes.
    if (errors_.reached_end && !is_one_huffman_scan()) fail("it is truncated");
  }

 private:
  bool is_one_huffman_scan() { return jpeg_has_multiple_scans(&codec_) == 0 && codec_.arith_code == 0; }

  size_t file_size_;
  Errors errors_;
  jpeg_decompress_struct codec_{.err = &errors_};
  std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup_{&codec_,
                                                                                       jpeg_destroy_decompress};
};

/// The row of units that each band starts with, and then the last row. A band waits until its rows are found, so each
/// is lower than the one before, and all end together.
std::vector<int> band_edges(int rows, size_t bands) {
  constexpr double kShrinking = 0.95;
  const auto share_above = [](size_t band) { return 1 - std::pow(kShrinking, band); };
  std::vector<int> edges{0};
  for (size_t band = 1; band < bands; ++band) {
    const auto edge = static_cast<int>((rows - 1) * share_above(band) / share_above(bands));
    if (edge > edges.back()) edges.push_back(edge);
  }
  edges.push_back(rows - 1);
  return edges;
}

/// One thread finds where the rows start, helped by scouts, while others decode the bands that are known.
class BandedDecoder {
 public:
  BandedDecoder(std::string_view bytes, PictureSize size, const jpeg::Scan& scan, size_t most_bands)
      : bytes_(bytes), size_(size), scan_(scan), edges_(band_edges(scan.rows(), most_bands)) {}

  /// Absent if the file is irregular.
  std::optional<Picture> run() && {
    // Jobs are taken in order, and each waits only for earlier ones.
    std::vector<std::function<void()>> jobs{[this] { find_bands(); }};
    for (size_t index = 0; index < scouts(); ++index) jobs.emplace_back([this, index] { scout(index); });
    jobs.emplace_back([this] { make_picture(); });
    for (size_t band = 0; band < bands(); ++band) jobs.emplace_back([this, band] { read_band(band); });
    run_in_parallel(jobs.size(), [&](size_t turn) {
      try {
        jobs[turn]();
      } catch (const std::exception&) {
        has_failed_ = true;  // decoding it whole copes, or names the fault
      }
    });
    return has_failed_ ? std::nullopt : std::move(picture_);
  }

 private:
  size_t bands() const { return edges_.size() - 1; }
  size_t scouts() const { return bands() / kBandsForEachScout; }

  /// The waits are short, and a thread that slept is often woken on the core of the one that woke it.
  template <typename Condition>
  bool wait_for(const Condition& holds) const {
    while (!holds() && !has_failed_) std::this_thread::yield();
    return !has_failed_;
  }

  void find_bands() {
    slicer_.emplace(bytes_, scan_, scouts());
    has_slicer_ = true;
    for (; found_bands_ < bands(); ++found_bands_) {
      if (!slicer_->find_rows(edges_[found_bands_ + 1] + 1)) fail("its codes are irregular");
    }
  }

  void scout(size_t index) {
    if (wait_for([&] { return has_slicer_.load(); })) slicer_->scout(index);
  }

  void make_picture() {
    picture_.emplace(size_.width, size_.height);
    has_picture_ = true;
  }

  /// Colour is interpolated between rows of units, so two bands both decode the row that they meet in, and keep half.
  void read_band(size_t band) {
    if (!wait_for([&] { return found_bands_ > band; })) return;
    const std::string file = slicer_->slice(edges_[band], edges_[band + 1] + 1).value();
    Decoder decoder(file);
    const int top = edges_[band] * scan_.unit_height;
    const PictureSize part = decoder.size();
    if (part.width != size_.width || top + part.height > size_.height) fail("its header is irregular");
    if (!wait_for([&] { return has_picture_.load(); })) return;
    const int half = scan_.unit_height / 2;
    decoder.read_rows(band == 0 ? 0 : half, part.height - (band + 1 == bands() ? 0 : half), *picture_, top);
  }

  std::string_view bytes_;
  PictureSize size_;
  const jpeg::Scan& scan_;
  std::vector<int> edges_;
  std::optional<jpeg::Slicer> slicer_;
  std::optional<Picture> picture_;
  std::atomic<bool> has_slicer_ = false;
  std::atomic<bool> has_picture_ = false;
  std::atomic<size_t> found_bands_ = 0;
  std::atomic<bool> has_failed_ = false;
};

/// Leaves `decoder` unused, so that it can still read the file whole.
std::optional<Picture> read_in_bands(std::string_view bytes, Decoder& decoder, size_t most_bands) {
  const PictureSize size = decoder.size();
  check_within_limits(size.width, size.height);
  const std::optional<jpeg::Scan> scan = decoder.only_scan();
  std::optional<Picture> picture = scan ? BandedDecoder(bytes, size, *scan, most_bands).run() : std::nullopt;
  if (picture) picture = upright(std::move(*picture), decoder.exif());
  return picture;
}

Picture read_whole(Decoder& decoder) {
  Picture picture(decoder.size().width, decoder.size().height);
  decoder.read_rows(0, picture.height(), picture, 0);
  return upright(std::move(picture), decoder.exif());
}

}  // namespace

PictureSize jpeg_size(std::string_view bytes) {
  const Decoder decoder(bytes);
  PictureSize size = decoder.size();
  if (lies_sideways(decoder.exif())) std::swap(size.width, size.height);
  return size;
}

std::optional<Picture> decode_jpeg_in_bands(std::string_view bytes, size_t most_bands) {
  Decoder decoder(bytes);
  return read_in_bands(bytes, decoder, most_bands);
}

Picture decode_jpeg_whole(std::string_view bytes) {
  Decoder decoder(bytes);
  return read_whole(decoder);
}

Picture decode_jpeg(std::string_view bytes) {
  static std::atomic<size_t> in_progress = 0;
  const size_t share = usable_cores() / ++in_progress;
  const std::unique_ptr<std::atomic<size_t>, void (*)(std::atomic<size_t>*)> leaving(&in_progress,
                                                                                     [](auto* count) { --*count; });
  Decoder decoder(bytes);
  const auto [width, height] = decoder.size();
  const size_t bands = std::min({share, kMostBands, size_t{Picture::kChannels} * width * height / kLeastBandBytes});
  std::optional<Picture> picture = bands > 1 ? read_in_bands(bytes, decoder, bands) : std::nullopt;
  return picture ? std::move(*picture) : read_whole(decoder);
}

std::string encode_jpeg(const Picture& picture) {
  Errors errors;
  jpeg_compress_struct codec{.err = &errors};
  const std::unique_ptr<jpeg_compress_struct, decltype(&jpeg_destroy_compress)> cleanup(&codec, jpeg_destroy_compress);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  errors.run(codec, [&] {
    jpeg_create_compress(&codec);
    jpeg_mem_dest(&codec, &bytes, &size);
    codec.image_width = picture.width();
    codec.image_height = picture.height();
    codec.input_components = Picture::kChannels;
    codec.in_color_space = JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, kQuality, TRUE);
    // Colour at full resolution keeps thin outlines sharp.
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&codec, TRUE);
    for (int y = 0; y < picture.height(); ++y) {
      auto* row = const_cast<JSAMPROW>(picture.pixel(0, y));
      jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
  });
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace pliant
