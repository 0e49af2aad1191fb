#pragma once

#include <optional>
#include <string>

#include "cli/client/transfer.h"

namespace tokenmill {

struct ListedModel {
  std::string id;
  std::string root;  // Its folder or Hub name, if the server tells.
};

// The first entry of a server's /v1/models. Throws Error if that cannot be fetched.
std::optional<ListedModel> fetch_first_model(const Target& list);

}  // namespace tokenmill
