#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "media/image.h"
#include "plan/image_input.h"

namespace tokenmill {

// Tokenizes text, reading special tokens in it and adding none.
using EncodeText = std::function<std::vector<TokenId>(std::string_view)>;

// Prepares images as the model's processor in Transformers does. Any thread may use it.
class ImageProcessor {
 public:
  explicit ImageProcessor(TokenId placeholder) : placeholder_(placeholder) {}
  virtual ~ImageProcessor() = default;

  // The token that the chat template writes for each image. It is also the images' feature token.
  TokenId placeholder() const { return placeholder_; }

  // Throws InvalidRequest for an image that the model cannot take.
  std::shared_ptr<const ImageInput> process(const Image& image, const EncodeText& encode) const;

 private:
  // The tiles and the tokens.
  virtual ImageInput prepare(const Image& image, const EncodeText& encode) const = 0;

  TokenId placeholder_;
};

// Replaces each placeholder in `prompt` with the tokens of the next image. Throws InvalidRequest
// unless there is one placeholder for each image.
std::vector<PromptImage> place_images(std::span<const std::shared_ptr<const ImageInput>> images,
                                      TokenId placeholder, std::vector<TokenId>& prompt);

}  // namespace tokenmill
