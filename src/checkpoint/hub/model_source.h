#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace tokenmill {

namespace hub {
class Repository;
}

// What the command line says about finding a model. Empty means unset. The rest comes from the
// variables that Hugging Face's own client reads.
struct HubOptions {
  std::string revision;
  std::filesystem::path download_dir;
  std::string token;
};

// A model's files: a local folder, or one commit of a Hub repository in the Hugging Face cache.
// Each `fetch_` method makes some files present and returns the folder, which is always the same.
// For a GGUF model its file, or its first part, takes the folder's place.
// Fetch the weights last, so that a model can be refused before they are downloaded.
// Everything here throws Error with a message for the user.
class ModelSource {
 public:
  // `model` is a folder, a GGUF file or a Hub name. A folder or name may end in :Q4_K_M or
  // :FILE.gguf, to pick one of its GGUF models.
  explicit ModelSource(const std::string& model, const HubOptions& options = {});
  ModelSource(ModelSource&&) noexcept;
  ~ModelSource();

  // config.json, and any settings for generation, pooling and images.
  std::filesystem::path fetch_config();

  // Like fetch_config(), but spares the download of a GGUF model by giving a stand-in whose weights
  // are all 0. That lasts as long as this object.
  std::filesystem::path preview();

  // The tokenizer and the chat template.
  std::filesystem::path fetch_tokenizer();

  // model.safetensors or else pytorch_model.bin, or the index and shards of either.
  std::filesystem::path fetch_weights();

  // All of a LoRA adapter, which is not a model.
  std::filesystem::path fetch_adapter();

 private:
  void open(const std::string& place, const std::string& wanted, const HubOptions& options);
  void choose_local_gguf();

  std::filesystem::path folder_;                 // Only if it is local.
  std::unique_ptr<hub::Repository> repository_;  // Null for a local folder.
};

}  // namespace tokenmill
