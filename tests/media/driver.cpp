// Lets the Python tests compare src/media with Pillow: loads the image that the JSON on standard
// input describes, and writes it as PPM. A refusal goes to standard error, with exit status 2.

#include <iostream>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "media/fetch.h"
#include "media/image.h"

namespace tokenmill {
namespace {

Image load(const Json& request) {
  const MediaPolicy policy{.local_folder = request.value("folder", ""),
                           .domains = request.value("domains", std::vector<std::string>()),
                           .follow_redirects = request.value("redirects", true),
                           .timeout = std::chrono::milliseconds(request.value("timeout", 60'000)),
                           .max_bytes = request.value("max_bytes", MediaPolicy().max_bytes),
                           .max_pixels = request.value("max_pixels", MediaPolicy().max_pixels)};
  Image image =
      decode_image(fetch_media(request.at("url").get<std::string>(), policy), policy.max_pixels);
  if (!request.contains("size")) return image;
  return resize_image(image, request["size"][0], request["size"][1], request.at("filter"));
}

}  // namespace
}  // namespace tokenmill

int main() try {
  std::string line;
  std::getline(std::cin, line);
  const tokenmill::Image image = tokenmill::load(tokenmill::parse_json(line));
  std::cout << "P6 " << image.width << ' ' << image.height << " 255\n";
  std::cout.write(reinterpret_cast<const char*>(image.rgb.data()), std::ssize(image.rgb));
} catch (const tokenmill::InvalidRequest& error) {
  std::cerr << error.what();
  return 2;
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
