#include "server/triton/service.h"

#include <span>
#include <utility>

#include "base/json.h"
#include "server/triton/failure.h"
#include "server/triton/inference.h"
#include "server/triton/tensors.h"

namespace tokenmill::triton {
namespace {

// Runs a step of a request that its model has not taken yet.
void attempt(LoadedModel& model, EngineClock::time_point arrival, Responder& responder,
             const std::function<void()>& step) {
  const std::optional<Failure> failure = failure_of(step);
  if (!failure) return;
  using Ending = Statistics::Ending;
  const bool is_rejected = failure->code == Failure::Code::unavailable;
  model.statistics.record(is_rejected ? Ending::rejected : Ending::other, arrival);
  responder.fail(*failure);
}

Json describe_tensors(std::span<const TensorSpec> specs) {
  Json tensors = Json::array();
  for (const TensorSpec& spec : specs) {
    tensors.push_back(
        {{"name", spec.name}, {"datatype", spec.datatype}, {"shape", Json::array({spec.length})}});
  }
  return tensors;
}

Json describe_model(const LoadedModel& model) {
  Json versions = Json::array();
  for (const int64_t version : model.config.versions) versions.push_back(std::to_string(version));
  return {{"name", model.name.name},
          {"versions", std::move(versions)},
          {"platform", "vllm"},
          {"inputs", describe_tensors(kInputs)},
          {"outputs", describe_tensors(kOutputs)}};
}

Json describe_statistics(const Repository& repository, const ModelName& wanted) {
  if (!wanted.name.empty()) repository.find(wanted);
  const auto fits = [](const std::string& asked, const std::string& own) {
    return asked.empty() || asked == own;
  };
  Json entries = Json::array();
  for (const Repository::Handle& model : repository.loaded()) {
    const ModelName& name = model->name;
    if (!fits(wanted.name, name.name) || !fits(wanted.version, name.version)) continue;
    entries.push_back(model->statistics.describe(name, model->served()));
  }
  return entries;
}

Json describe_index(const Repository& repository, bool only_ready) {
  Json entries = Json::array();
  for (const auto& [model, status] : repository.index()) {
    if (only_ready && status.state != "READY") continue;
    Json& entry = entries.emplace_back(Json{{"name", model.name}});
    if (!model.version.empty()) entry["version"] = model.version;
    if (!status.state.empty()) entry["state"] = status.state;
    if (!status.reason.empty()) entry["reason"] = status.reason;
  }
  return entries;
}

Json answer_at_once(const Repository& repository, const Query& query) {
  switch (query.kind) {
    using enum Query::Kind;
    case server_ready:
      return {{"ready", repository.is_ready()}};
    case server_metadata:
      return {{"name", "tokenmill"},
              {"version", TOKENMILL_VERSION},
              {"extensions",
               {"model_repository", "model_configuration", "binary_tensor_data", "parameters",
                "statistics", "generate"}}};
    case model_ready:
      return {{"ready", !failure_of([&] { repository.find(query.model); })}};
    case model_metadata:
      return describe_model(*repository.find(query.model));
    case model_config:
      return {{"config", parse_json(repository.find(query.model)->config.json)}};
    case model_statistics:
      return {{"model_stats", describe_statistics(repository, query.model)}};
    case index:
      return {{"models", describe_index(repository, query.only_ready)}};
    default:
      return {{"live", true}};
  }
}

}  // namespace

void RepositoryService::infer(const ModelName& name, size_t bytes,
                              std::function<InferRequest()> read,
                              std::shared_ptr<Responder> responder) {
  const auto arrival = EngineClock::now();
  Repository::Handle handle;
  if (const auto failure = failure_of([&] { handle = repository_.find(name); })) {
    return responder->fail(*failure);
  }
  // Once the request is admitted, the model waits for it.
  const auto start = [&model = *handle, read = std::move(read), responder, arrival] {
    attempt(model, arrival, *responder,
            [&] { start_inference(model, read(), arrival, responder); });
  };
  attempt(*handle, arrival, *responder, [&] { handle->served().prepare(bytes, start); });
}

void RepositoryService::ask(const Query& query, std::function<void(Answer)> receive) {
  const auto done = [receive](std::optional<Failure> failure) {
    receive({"{}", std::move(failure)});
  };
  if (query.brings_files) {
    return done(Failure{Failure::Code::unsupported,
                        "A request cannot bring a model's files: put them in the repository."});
  }
  if (query.kind == Query::Kind::load)
    return repository_.load(query.model.name, query.config, done);
  if (query.kind == Query::Kind::unload) return repository_.unload(query.model.name, done);
  Answer answer;
  answer.failure = failure_of([&] { answer.json = dump_json(answer_at_once(repository_, query)); });
  receive(std::move(answer));
}

}  // namespace tokenmill::triton
