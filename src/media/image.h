#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tokenmill {

struct Image {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;  // [height][width][3]
};

// Reads JPEG, PNG or WebP, turned upright by its EXIF tag and with transparency laid over white.
// Throws InvalidRequest if the file is broken or has more than `max_pixels`, which is checked
// first.
Image decode_image(std::string_view file, int64_t max_pixels);

// The values are Pillow's, which preprocessor_config.json gives as "resample".
enum class ResizeFilter : uint8_t { lanczos = 1, bilinear = 2, bicubic = 3 };

// The same bytes as Pillow's Image.resize gives.
Image resize_image(const Image& image, int width, int height, ResizeFilter filter);

}  // namespace tokenmill
