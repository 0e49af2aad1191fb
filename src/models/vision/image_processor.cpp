#include "models/vision/image_processor.h"

#include <openssl/evp.h>

#include <algorithm>

#include "base/error.h"

namespace tokenmill {
namespace {

void take_digest(const Image& image, ImageInput& input) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  const std::array size = {image.width, image.height};
  check(hash != nullptr && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) == 1 &&
            EVP_DigestUpdate(hash.get(), size.data(), sizeof(size)) == 1 &&
            EVP_DigestUpdate(hash.get(), image.rgb.data(), image.rgb.size()) == 1 &&
            EVP_DigestFinal_ex(hash.get(), input.digest.data(), nullptr) == 1,
        "SHA-256 is available");
}

}  // namespace

std::shared_ptr<const ImageInput> ImageProcessor::process(const Image& image,
                                                          const EncodeText& encode) const {
  auto input = std::make_shared<ImageInput>(prepare(image, encode));
  input->feature_token = placeholder_;
  take_digest(image, *input);
  return input;
}

std::vector<PromptImage> place_images(std::span<const std::shared_ptr<const ImageInput>> images,
                                      TokenId placeholder, std::vector<TokenId>& prompt) {
  const auto places = std::ranges::count(prompt, placeholder);
  if (places != std::ssize(images)) {
    throw InvalidRequest(
        "messages",
        "the prompt has {} image placeholder(s) for {} image(s): the chat template "
        "must write one for each image, and the text must contain none",
        places, images.size());
  }
  std::vector<PromptImage> placed;
  std::vector<TokenId> expanded;
  for (const TokenId token : prompt) {
    if (token != placeholder) {
      expanded.push_back(token);
      continue;
    }
    const std::shared_ptr<const ImageInput>& image = images[placed.size()];
    placed.push_back({image, static_cast<int32_t>(expanded.size())});
    expanded.insert(expanded.end(), image->tokens.begin(), image->tokens.end());
  }
  prompt = std::move(expanded);
  return placed;
}

}  // namespace tokenmill
