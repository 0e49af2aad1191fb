#pragma once

#include <cstdint>
#include <memory>

#include "engine/options/options.h"
#include "server/http/exchange.h"
#include "server/triton/protocol.h"

namespace tokenmill::triton {

enum class InferenceRoute : uint8_t { generate, generate_stream, infer };

// Reads the request in that route's form, and answers in it.
void serve_inference(InferenceRoute route, const ModelName& model,
                     const std::shared_ptr<http::Exchange>& exchange, Service& service,
                     const ServerOptions& options);

// With Triton's error object.
http::Response failure_response(const Failure& failure);

}  // namespace tokenmill::triton
