#pragma once

#include <filesystem>

#include "checkpoint/hub/hub_client.h"

namespace tokenmill::hub {

// A GGUF model keeps its config in the same files as its weights. These are stand-ins for such
// files: each has the real header and size, with a hole for the weights. They last as long as this.
class GgufPreview {
 public:
  GgufPreview();
  GgufPreview(const GgufPreview&) = delete;
  GgufPreview& operator=(const GgufPreview&) = delete;
  ~GgufPreview();

  // Returns the stand-in for a file of known size. Throws Error if the header is damaged.
  std::filesystem::path add(HubClient& client, const RemoteFile& file);

 private:
  std::filesystem::path folder_;
};

}  // namespace tokenmill::hub
