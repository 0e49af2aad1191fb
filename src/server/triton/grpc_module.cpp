#include "server/triton/grpc_module.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"
#include "base/log.h"

namespace tokenmill::triton {
namespace {

GrpcModule& open_module() {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const auto file = program.parent_path().parent_path() / TOKENMILL_GRPC_MODULE;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "tokenmill_grpc_module");
  if (entry == nullptr) {
    throw Error("cannot load the gRPC library that is installed with tokenmill: {}", dlerror());
  }
  GrpcModule& module = *reinterpret_cast<GrpcModule* (*)()>(entry)();
  module.set_log([](const std::string& message) { log::warning("gRPC: {}", message); });
  return module;
}

}  // namespace

GrpcModule& grpc_module() {
  static GrpcModule& module = open_module();
  return module;
}

}  // namespace tokenmill::triton
