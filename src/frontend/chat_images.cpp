#include "frontend/chat_images.h"

#include <chrono>
#include <memory>
#include <mutex>

#include "frontend/messages.h"
#include "frontend/worker_pool.h"
#include "media/fetch.h"
#include "media/image.h"
#include "models/vision/image_processor.h"

namespace tokenmill {
namespace {

MediaPolicy media_policy(const FrontendOptions& options) {
  return {.local_folder = options.allowed_local_media_path,
          .domains = options.allowed_media_domains,
          .follow_redirects = options.allow_media_redirects,
          .timeout = std::chrono::ceil<std::chrono::milliseconds>(options.image_fetch_timeout),
          .max_bytes = static_cast<size_t>(options.max_image_bytes),
          .max_pixels = options.max_image_pixels};
}

std::shared_ptr<const ImageInput> prepare_image(const ServedModel& model, const Field& url) {
  const auto location = url.as<std::string>();
  const auto encode = [&model](std::string_view text) {
    return model.prompter().tokenizer().encode(text, /*add_special_tokens=*/false);
  };
  try {
    const MediaPolicy policy = media_policy(model.options());
    const std::string file = fetch_media(location, policy);
    // A file of kilobytes can decode to hundreds of megabytes, which no budget counts.
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    const Image image = decode_image(file, policy.max_pixels);
    return model.config().image_processor->process(image, encode);
  } catch (const InvalidRequest& error) {
    throw InvalidRequest(url.path(), "Cannot use the image in '{}': {}", url.path(), error.what());
  }
}

}  // namespace

void check_image_count(const ServedModel& model, const std::vector<Field>& urls,
                       const std::string& field) {
  if (urls.empty()) return;
  if (!model.config().image_processor) {
    throw InvalidRequest(urls.front().path(), "This model does not take images.");
  }
  if (const int limit = model.options().max_images_per_prompt; std::ssize(urls) > limit) {
    throw InvalidRequest(field,
                         "At most {} image(s) may be provided in one prompt, and this one has {}. "
                         "See --limit-mm-per-prompt.",
                         limit, urls.size());
  }
}

std::vector<Field> read_image_urls(const ServedModel& model, const Field& body) {
  std::vector<Field> urls = find_image_urls(body["messages"]);
  check_image_count(model, urls, "messages");
  return urls;
}

void add_images(const ServedModel& model, const std::vector<Field>& urls, Prompt& prompt) {
  if (urls.empty()) return;
  const WorkerPool::Aside aside;
  const int context = model.config().max_model_len;
  std::vector<std::shared_ptr<const ImageInput>> images;
  int64_t length = std::ssize(prompt.tokens);
  for (const Field& url : urls) {
    // A prepared image takes megabytes, so there must be no more than can fit.
    if (!images.empty() && length > context) {
      throw InvalidRequest("messages",
                           "This model's maximum context length is {} tokens. However, your "
                           "request has {} input tokens with only {} of its {} images. Please "
                           "reduce the length of the messages.",
                           context, length, images.size(), urls.size());
    }
    images.push_back(prepare_image(model, url));
    length += std::ssize(images.back()->tokens) - 1;
  }
  prompt.images =
      place_images(images, model.config().image_processor->placeholder(), prompt.tokens);
}

}  // namespace tokenmill
