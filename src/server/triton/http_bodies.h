#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "server/http/message.h"
#include "server/triton/protocol.h"

// The bodies of the generate and infer routes. Readers throw InvalidRequest.
namespace tokenmill::triton {

// Says where the JSON ends, in a body that goes on with raw tensors.
inline constexpr const char* kJsonLengthHeader = "Inference-Header-Content-Length";

// Decompressed, to at most `max_bytes`.
std::string take_body(http::Request& request, size_t max_bytes);

// A key, also one under `parameters`, is a tensor if it names an input, and otherwise a parameter.
InferRequest read_generate_body(std::string_view body, int max_depth);
std::string write_generate_body(const InferResponse& response);

// Adds the outputs that the client wants raw to `binary_outputs`.
InferRequest read_infer_body(std::string_view body, std::optional<std::string_view> json_length,
                             int max_depth, std::set<std::string>& binary_outputs);
http::Response write_infer_response(const InferResponse& response,
                                    const std::set<std::string>& binary_outputs);

}  // namespace tokenmill::triton
