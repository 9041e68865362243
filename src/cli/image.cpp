#include "cli/image.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <memory>

#include "core/check.h"
#include "core/layout.h"

namespace bitmill::cli {
namespace {

constexpr Index kMaxPixels = Index{1} << 28;

Tensor blank_image(Index height, Index width, Index channels) {
  if (Dims{height, width}.product() > kMaxPixels) {
    unsupported("{} x {} is more than the limit of {} pixels", width, height, kMaxPixels);
  }
  return Tensor({DType::u8, {height, width, channels}});
}

Tensor decode_png(std::string_view bytes) {
  png_image png = {.opaque = nullptr, .version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> cleanup(&png, png_image_free);
  const auto check = [&](int status) { require(status != 0, "bad PNG: {}", &png.message[0]); };
  check(png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()));
  png.format = PNG_FORMAT_RGB;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Tensor image = blank_image(png.height, png.width, 3);
  const png_color white{255, 255, 255};
  check(png_image_finish_read(&png, &white, image.raw(), 0, nullptr));
  return image;
}

/// JPEG stores inks inverted, so each colour is its ink times the black.
Tensor without_black(const Tensor& cmyk) {
  Tensor rgb({DType::u8, cmyk.shape().with(2, 3)});
  const std::uint8_t* inks = cmyk.data<std::uint8_t>();
  for (Index i = 0; std::uint8_t & colour : rgb.values<std::uint8_t>()) {
    const std::uint8_t* pixel = inks + i / 3 * 4;
    colour = static_cast<std::uint8_t>((pixel[i++ % 3] * pixel[3] + 127) / 255);
  }
  return rgb;
}

Tensor upright(const Tensor& image, const unsigned char* jpeg, std::size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(jpeg, static_cast<unsigned>(size)), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return image;
  const Index orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));

  Layout view = Layout::dense(image.shape());
  const auto flip = [&](Index axis) {
    view = view.sliced(axis, view.shape[axis] - 1, view.shape[axis], -1);
  };
  if (Dims{5, 6, 7, 8}.contains(orientation)) view = view.pick({1, 0, 2});
  if (Dims{3, 4, 7, 8}.contains(orientation)) flip(0);
  if (Dims{2, 3, 6, 7}.contains(orientation)) flip(1);
  return copy_view(image, view);
}

Tensor decode_jpeg(std::string_view bytes) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status != 0) fail("bad JPEG: {}", tjGetErrorStr2(decoder.get()));
  };
  const auto* jpeg = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colours = 0;
  check(tjDecompressHeader3(decoder.get(), jpeg, bytes.size(), &width, &height, &subsampling,
                            &colours));
  const bool is_cmyk = colours == TJCS_CMYK || colours == TJCS_YCCK;
  const Tensor image = blank_image(height, width, is_cmyk ? 4 : 3);
  check(tjDecompress2(decoder.get(), jpeg, bytes.size(), image.data<std::uint8_t>(), width, 0,
                      height, is_cmyk ? TJPF_CMYK : TJPF_RGB, TJFLAG_ACCURATEDCT));
  return upright(is_cmyk ? without_black(image) : image, jpeg, bytes.size());
}

}  // namespace

Tensor decode_image(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  require(bytes.starts_with("\xFF\xD8"), "not a JPEG or PNG picture, and not named .npy or .npz");
  return decode_jpeg(bytes);
}

}  // namespace bitmill::cli
