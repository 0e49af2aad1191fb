#include "frontend/pooling_reader.h"

#include <optional>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "frontend/chat_request.h"
#include "frontend/context_window.h"
#include "frontend/request_reader.h"
#include "text/utf8.h"

namespace tokenmill {
namespace {

PoolingRequest read_settings(const ServedModel& model, const Field& body, PoolingTask task) {
  model.pooler().check_task(task);
  PoolingRequest request{.model = model.reply_name(body["model"].value_or<std::string>("")),
                         .task = task};
  body["dimensions"].read_into(request.dimensions);
  for (const char* spelling : {"softmax", "activation", "use_activation"}) {
    body[spelling].read_into(request.activation);
  }
  // Newer releases count normalizing as an embedding's activation.
  body["use_activation"].read_into(request.normalize);
  body["normalize"].read_into(request.normalize);
  body["priority"].read_into(request.priority);
  body["cache_salt"].read_into(request.cache_salt);
  return request;
}

std::optional<int> read_token_limit(const ServedModel& model, const Field& body) {
  const auto tokens = body["truncate_prompt_tokens"].optional<int>();
  if (!tokens) return std::nullopt;
  return tokens_to_keep(*tokens, /*max_tokens=*/0, model.config().max_model_len);
}

std::string prepare_text(const ServedModel& model, std::string_view text,
                         const std::string& field) {
  model.check_text_size(text.size(), field);
  return model.config().pooling->lowercases ? to_lowercase(text) : std::string(text);
}

// A text that is too long loses its end, but keeps the special tokens around it.
Prompt encode_texts(const ServedModel& model, const Field& body, std::string_view first,
                    std::optional<std::string_view> second, const std::string& field) {
  std::optional<std::string> other;
  if (second) other = prepare_text(model, *second, field);
  auto [tokens, types] = model.prompter().tokenizer().encode_pair(
      prepare_text(model, first, field), other, read_token_limit(model, body));
  return {.tokens = std::move(tokens), .token_types = std::move(types)};
}

Prompt read_text(const ServedModel& model, const Field& body, const std::string& text) {
  if (body["add_special_tokens"].value_or(true)) {
    return encode_texts(model, body, text, std::nullopt, "input");
  }
  Prompt prompt{.tokens = model.prompter().tokenizer().encode(prepare_text(model, text, "input"),
                                                              /*add_special_tokens=*/false)};
  const std::optional<int> limit = read_token_limit(model, body);
  if (limit && std::ssize(prompt.tokens) > *limit) prompt.tokens.resize(*limit);
  return prompt;
}

// Unlike a reply, a vector needs no turn opened for it.
Prompt read_messages(ServedModel& model, const Field& body) {
  Json chat = body.json();
  chat["add_generation_prompt"] = body["add_generation_prompt"].value_or(false);
  return read_chat_prompt(model, Field(&chat));
}

}  // namespace

PoolingRequest read_pooling_request(ServedModel& model, const Field& body, PoolingTask task) {
  PoolingRequest request = read_settings(model, body, task);
  if (body["messages"] && !body["input"]) {
    request.field = "messages";
    request.prompts = {read_messages(model, body)};
  } else {
    request.prompts = read_prompts(model, body["input"], [&](const std::string& text) {
      return read_text(model, body, text);
    });
  }
  if (const std::optional<int> limit = read_token_limit(model, body)) {
    for (Prompt& prompt : request.prompts) truncate_prompt(prompt, *limit);
  }
  return request;
}

PoolingRequest read_score_request(const ServedModel& model, const Field& body,
                                  const std::vector<std::string>& queries,
                                  const std::vector<std::string>& documents,
                                  const std::string& field) {
  PoolingRequest request = read_settings(model, body, PoolingTask::score);
  request.field = field;
  if (documents.empty()) throw InvalidRequest(field, "'{}' must not be empty.", field);
  if (queries.size() != 1 && queries.size() != documents.size()) {
    throw InvalidRequest(field, "The texts must pair up 1:1, 1:N or N:N, got {}:{}.",
                         queries.size(), documents.size());
  }
  model.check_sequence_count(std::ssize(documents), field);
  const auto add = [&](std::string_view first, std::optional<std::string_view> second) {
    request.prompts.push_back(encode_texts(model, body, first, second, field));
    // Refuses a long query before it is tokenized again for each document.
    check_input_length(request.prompts.back(), field, model.config().max_model_len);
  };
  const auto query_of = [&](size_t document) { return queries.size() == 1 ? 0 : document; };
  if (model.pooler().classifies()) {
    for (size_t i = 0; i < documents.size(); ++i) add(queries[query_of(i)], documents[i]);
    return request;
  }
  for (const std::string& query : queries) add(query, std::nullopt);
  for (size_t i = 0; i < documents.size(); ++i) {
    request.pairs.emplace_back(query_of(i), request.prompts.size());
    add(documents[i], std::nullopt);
  }
  return request;
}

}  // namespace tokenmill
