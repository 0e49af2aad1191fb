#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/triton/protocol.h"

namespace tokenmill::triton {

// What a request's tensors say.
struct Inputs {
  std::string text;
  std::vector<std::string> images;  // base64
  std::string parameters;           // JSON
  std::optional<std::string> embedding_request;
  bool stream = false;
  bool repeats_text = true;
  std::set<std::string> outputs;
};

// Those named in `unused` are passed over. Throws InvalidRequest.
Inputs read_inputs(InferRequest request, const std::set<std::string>& unused);

}  // namespace tokenmill::triton
