#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <utility>

#include "management.pb.h"
#include "server/triton/grpc/methods.h"
#include "server/triton/grpc/parsing.h"

namespace tokenmill::triton {
namespace {

using namespace inference;

void read_into(Query& /*query*/, const Nothing& /*request*/) {}

void read_into(Query& query, const ModelRequest& request) {
  query.model = {request.name(), request.version()};
}

void read_into(Query& query, const RepositoryIndexRequest& request) {
  query.only_ready = request.ready();
}

void read_into(Query& query, const RepositoryModelRequest& request) {
  query.model.name = request.model_name();
  for (const auto& [name, value] : request.parameters()) {
    if (name == "config") query.config = value.string_param();
    query.brings_files |= name.starts_with("file:");
  }
}

struct Method {
  std::string_view name;
  Query::Kind kind;
  bool (*read)(const std::string& bytes, Query& query);
  std::optional<std::string> (*write)(const std::string& json);
};

template <class Request, class Reply>
constexpr Method method(std::string_view name, Query::Kind kind) {
  return {name, kind,
          [](const std::string& bytes, Query& query) {
            Request request;
            if (!parse_request(bytes, request)) return false;
            read_into(query, request);
            return true;
          },
          [](const std::string& json) -> std::optional<std::string> {
            Reply reply;
            if (!google::protobuf::util::JsonStringToMessage(json, &reply).ok()) return {};
            return reply.SerializeAsString();
          }};
}

using enum Query::Kind;

constexpr std::array kMethods = {
    method<Nothing, LiveResponse>("ServerLive", server_live),
    method<Nothing, ReadyResponse>("ServerReady", server_ready),
    method<Nothing, ServerMetadataResponse>("ServerMetadata", server_metadata),
    method<ModelRequest, ReadyResponse>("ModelReady", model_ready),
    method<ModelRequest, ModelMetadataResponse>("ModelMetadata", model_metadata),
    method<ModelRequest, ModelConfigResponse>("ModelConfig", model_config),
    method<ModelRequest, ModelStatisticsResponse>("ModelStatistics", model_statistics),
    method<RepositoryIndexRequest, RepositoryIndexResponse>("RepositoryIndex", index),
    method<RepositoryModelRequest, Nothing>("RepositoryModelLoad", load),
    method<RepositoryModelRequest, Nothing>("RepositoryModelUnload", unload),
};

void reply(Call& call, const Method& method, const Answer& answer) {
  if (answer.failure) return call.close(to_status(*answer.failure));
  std::optional<std::string> message = method.write(answer.json);
  if (!message) return call.close({grpc::StatusCode::INTERNAL, "The reply cannot be encoded."});
  call.write(std::move(*message));
  call.close(grpc::Status::OK);
}

}  // namespace

void serve_query(Call& call, std::string_view name, Service& service) {
  const auto* method = std::ranges::find(kMethods, name, &Method::name);
  if (method == kMethods.end()) {
    return call.close(
        to_status({Failure::Code::unsupported, call.method() + " is not supported."}));
  }
  call.read_one([method, &service](const std::shared_ptr<Call>& self, uint64_t /*request*/,
                                   const std::string& bytes) {
    Query query{.kind = method->kind};
    if (!method->read(bytes, query)) {
      return self->close(to_status({.message = "The message is not of this method's type."}));
    }
    service.ask(query, [method, weak = std::weak_ptr(self)](const Answer& answer) {
      if (const auto alive = weak.lock()) reply(*alive, *method, answer);
    });
  });
}

}  // namespace tokenmill::triton
