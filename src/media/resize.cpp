// Vision models are trained and checked on Pillow's pixels. Resizing libraries round otherwise, so
// this keeps to its arithmetic: two passes with 22-bit weights, each rounded to bytes.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "media/image.h"

namespace tokenmill {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);
constexpr size_t kChannels = 3;

double triangle(double x) { return std::max(0.0, 1 - std::abs(x)); }

// Keys' cubic with a = -0.5.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double sinc(double x) {
  x *= std::numbers::pi;
  return x == 0 ? 1 : std::sin(x) / x;
}

double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

struct Kernel {
  double (*weight)(double);
  double radius;
};

Kernel kernel_of(ResizeFilter filter) {
  if (filter == ResizeFilter::bilinear) return {triangle, 1};
  if (filter == ResizeFilter::bicubic) return {cubic, 2};
  check(filter == ResizeFilter::lanczos, "the resize filter is a known one");
  return {lanczos, 3};
}

// The run of inputs that makes one output.
struct Window {
  size_t first;
  std::vector<int32_t> weights;
};

Window window_for(int output, int inputs, int outputs, Kernel kernel) {
  const double scale = static_cast<double>(inputs) / outputs;
  const double stretch = std::max(scale, 1.0);  // Shrinking widens the kernel, against aliasing.
  const double center = (output + 0.5) * scale;
  const double radius = kernel.radius * stretch;
  const int first = std::max(0, static_cast<int>(std::floor(center - radius + 0.5)));
  const int end = std::min(inputs, static_cast<int>(std::floor(center + radius + 0.5)));

  std::vector<double> exact;
  exact.reserve(end - first);
  for (int input = first; input < end; ++input) {
    exact.push_back(kernel.weight((input - center + 0.5) * (1 / stretch)));
  }
  const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
  Window window{static_cast<size_t>(first), std::vector<int32_t>(exact.size())};
  std::ranges::transform(exact, window.weights.begin(), [&](double weight) {
    return static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits)));
  });
  return window;
}

uint8_t to_byte(int32_t sum) { return std::clamp(sum >> kWeightBits, 0, 255); }

Image blank(int width, int height) {
  return {width, height, std::vector<uint8_t>(kChannels * width * height)};
}

Image resize_width(const Image& image, int width, Kernel kernel) {
  std::vector<Window> windows(width);
  for (int x = 0; x < width; ++x) windows[x] = window_for(x, image.width, width, kernel);

  Image result = blank(width, image.height);
  uint8_t* out = result.rgb.data();
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* row = &image.rgb[kChannels * image.width * y];
    for (const Window& window : windows) {
      const uint8_t* in = row + kChannels * window.first;
      int32_t red = kHalf, green = kHalf, blue = kHalf;
      for (const int32_t weight : window.weights) {
        red += in[0] * weight;
        green += in[1] * weight;
        blue += in[2] * weight;
        in += kChannels;
      }
      for (const int32_t sum : {red, green, blue}) *out++ = to_byte(sum);
    }
  }
  return result;
}

Image resize_height(const Image& image, int height, Kernel kernel) {
  Image result = blank(image.width, height);
  const size_t stride = kChannels * image.width;
  std::vector<int32_t> sums;
  for (int y = 0; y < height; ++y) {
    const Window window = window_for(y, image.height, height, kernel);
    const uint8_t* in = &image.rgb[stride * window.first];
    sums.assign(stride, kHalf);
    for (const int32_t weight : window.weights) {
      for (size_t i = 0; i < stride; ++i) sums[i] += in[i] * weight;
      in += stride;
    }
    std::ranges::transform(sums, &result.rgb[stride * y], to_byte);
  }
  return result;
}

}  // namespace

Image resize_image(const Image& image, int width, int height, ResizeFilter filter) {
  check(width > 0 && height > 0 && !image.rgb.empty(), "an image has pixels");
  const Kernel kernel = kernel_of(filter);
  // The order of the passes shows in the rounding. This is Pillow 13's.
  if (image.height - height > std::max<int64_t>(0, int64_t{2} * (image.width - width))) {
    return resize_width(resize_height(image, height, kernel), width, kernel);
  }
  return resize_height(resize_width(image, width, kernel), height, kernel);
}

}  // namespace tokenmill
