#pragma once

#include <memory>

#include "server/triton/grpc_module.h"

namespace tokenmill::triton {

// See GrpcModule::serve.
std::unique_ptr<GrpcServer> start_grpc_server(const GrpcSettings& settings, Service& service);

}  // namespace tokenmill::triton
