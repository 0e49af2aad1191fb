#pragma once

#include <string_view>

#include "server/triton/grpc/call.h"
#include "server/triton/protocol.h"

// The methods of inference.GRPCInferenceService. `service` must outlive the calls.
namespace tokenmill::triton {

void serve_infer(Call& call, Service& service);
void serve_stream_infer(Call& call, Service& service);

// Any other, by its name alone. One that is unknown gets the status UNIMPLEMENTED.
void serve_query(Call& call, std::string_view method, Service& service);

}  // namespace tokenmill::triton
