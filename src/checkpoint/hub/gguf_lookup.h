#pragma once

#include <string>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/hub_client.h"
#include "checkpoint/hub/settings.h"

namespace tokenmill::hub {

struct GgufRequest {
  std::string repository;
  std::string revision;
  std::string wanted;  // A quantization such as Q4_K_M, or a file.
};

struct GgufLocation {
  std::string commit;
  std::string name;  // Of the file, or of its first part.
};

// Looks in the cache, then in the repository's list of files, and if the server gives none, under
// the usual names. Downloads nothing. Throws Error.
GgufLocation locate_gguf(const GgufRequest& request, const Settings& settings, const Cache& cache,
                         HubClient& client);

}  // namespace tokenmill::hub
