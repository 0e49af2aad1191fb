#include "server/openai/pooling.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "base/json.h"
#include "frontend/pooling_reader.h"
#include "server/openai/vector_format.h"

namespace tokenmill::openai {
namespace {

// Gives the JSON text of the list that a route adds to the envelope.
using Writer = std::function<std::string(const PoolingResult&)>;

class PoolingReply final : public PoolingSink {
 public:
  PoolingReply(std::shared_ptr<http::Exchange> exchange, const char* key, Writer write)
      : exchange_(std::move(exchange)), key_(key), write_(std::move(write)) {}

  void on_finish(const PoolingRequest& request, const PoolingResult& result) override {
    const Json usage = {{"prompt_tokens", result.prompt_tokens},
                        {"total_tokens", result.prompt_tokens},
                        {"completion_tokens", 0},
                        {"prompt_tokens_details", nullptr}};
    std::string body = dump_json({{"id", request.id},
                                  {"object", "list"},
                                  {"created", std::time(nullptr)},
                                  {"model", request.model},
                                  {"usage", usage}});
    body.pop_back();
    body += fmt::format(R"(,"{}":{}}})", key_, write_(result));
    exchange_->respond(http::json_response(std::move(body)));
  }

  void on_error(const std::string& message) override {
    exchange_->respond(http::error_response(500, message));
  }

 private:
  std::shared_ptr<http::Exchange> exchange_;
  const char* key_;
  Writer write_;
};

void start(const Call& call, PoolingRequest request, const char* id_prefix, const char* key,
           Writer write) {
  request.id = id_prefix + call.id;
  request.arrival = call.arrival;
  call.exchange->on_disconnect(call.model.pool(
      std::move(request), std::make_unique<PoolingReply>(call.exchange, key, std::move(write))));
}

// Written as text, since a JSON value for each number would take longer than a small model does.
Writer vector_writer(const Call& call, const char* object, const char* key) {
  return [format = VectorFormat(call.body), is_nested = call.model.pooler().keeps_tokens(), object,
          key](const PoolingResult& result) {
    std::string text = "[";
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      text +=
          fmt::format(R"({}{{"index":{},"object":"{}","{}":)", i > 0 ? "," : "", i, object, key);
      format.append(text, result.outputs[i], is_nested ? result.width : 0);
      text += '}';
    }
    return text + ']';
  };
}

// The first of a field's spellings that is there.
Field any_of(const Field& body, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (body[name]) return body[name];
  }
  return body[*names.begin()];
}

// Cohere's clients may wrap a document as {"text": ...}.
std::vector<std::string> read_documents(const Field& field) {
  if (!field.is_list()) return field.as<std::vector<std::string>>();
  std::vector<std::string> documents;
  documents.reserve(field.size());
  for (size_t i = 0; i < field.size(); ++i) {
    const Field item = field.item(i);
    documents.push_back((item.json().is_object() ? item["text"] : item).as<std::string>());
  }
  return documents;
}

std::vector<size_t> best_first(const PoolingResult& result, size_t count) {
  std::vector<size_t> order(result.outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-result.outputs[i][0], i); });
  if (count > 0 && count < order.size()) order.resize(count);
  return order;
}

}  // namespace

void create_embedding(const Call& call) {
  Writer write = vector_writer(call, "embedding", "embedding");
  start(call, read_pooling_request(call.model, call.body, PoolingTask::embed), "embd-", "data",
        std::move(write));
}

void create_pooling(const Call& call) {
  const Pooler& pooler = call.model.pooler();
  const std::string own_task = fmt::format("{}{}", pooler.keeps_tokens() ? "token_" : "",
                                           pooler.classifies() ? "classify" : "embed");
  if (call.body["task"].value_or(own_task) != own_task) {
    throw InvalidRequest("task", "'task' must be '{}' for this model and pooling_type.", own_task);
  }
  Writer write = vector_writer(call, "pooling", "data");
  start(call, read_pooling_request(call.model, call.body, PoolingTask::any), "pool-", "data",
        std::move(write));
}

void classify(const Call& call) {
  const auto write = [&labels = call.model.pooler().labels()](const PoolingResult& result) {
    Json data = Json::array();
    for (const std::vector<float>& probabilities : result.outputs) {
      const auto best = std::ranges::max_element(probabilities) - probabilities.begin();
      data.push_back({{"index", data.size()},
                      {"label", labels[best]},
                      {"probs", probabilities},
                      {"num_classes", probabilities.size()}});
    }
    return dump_json(data);
  };
  start(call, read_pooling_request(call.model, call.body, PoolingTask::classify), "classify-",
        "data", write);
}

void score(const Call& call) {
  const auto write = [](const PoolingResult& result) {
    Json data = Json::array();
    for (const std::vector<float>& output : result.outputs) {
      data.push_back({{"index", data.size()}, {"object", "score"}, {"score", output[0]}});
    }
    return dump_json(data);
  };
  const auto queries = read_documents(any_of(call.body, {"text_1", "queries", "data_1"}));
  const Field documents = any_of(call.body, {"text_2", "documents", "items", "data_2"});
  start(call,
        read_score_request(call.model, call.body, queries, read_documents(documents),
                           documents.path()),
        "score-", "data", write);
}

void rerank(const Call& call) {
  const Field& body = call.body;
  const int top_n = body["top_n"].value_or(0);
  if (top_n < 0) throw InvalidRequest("top_n", "'top_n' must not be negative, got {}.", top_n);
  const auto query = body["query"].as<std::string>();
  std::vector<std::string> documents = read_documents(body["documents"]);
  PoolingRequest request = read_score_request(call.model, body, {query}, documents, "documents");
  auto write = [texts = std::move(documents), top_n](const PoolingResult& result) {
    Json results = Json::array();
    for (const size_t i : best_first(result, top_n)) {
      results.push_back({{"index", i},
                         {"document", {{"text", texts[i]}}},
                         {"relevance_score", result.outputs[i][0]}});
    }
    return dump_json(results);
  };
  start(call, std::move(request), "rerank-", "results", std::move(write));
}

}  // namespace tokenmill::openai
