#include "media/image.h"

#include <algorithm>
#include <limits>
#include <string>

#include "base/error.h"
#include "bridge/call.h"

namespace tokenmill {

Image decode_image(std::string_view file, int64_t max_pixels) {
  max_pixels = std::min<int64_t>(max_pixels, std::numeric_limits<int>::max());
  uint32_t width = 0;
  uint32_t height = 0;
  try {
    const std::string rgb = bridge::call(bridge::tokenmill_image_decode, bridge::borrow(file),
                                         max_pixels, &width, &height);
    return {static_cast<int>(width), static_cast<int>(height), {rgb.begin(), rgb.end()}};
  } catch (const Error& error) {
    throw InvalidRequest("image_url", "cannot read the image: {}", error.what());
  }
}

}  // namespace tokenmill
