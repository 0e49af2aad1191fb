#include "base/json.h"
#include "frontend/chat_request.h"
#include "frontend/request_reader.h"
#include "sampling/sampling_params.h"
#include "server/openai/call.h"

namespace tokenmill::openai {

void tokenize(const Call& call) {
  const Field& body = call.body;
  const Tokenizer& tokenizer = call.model.prompter().tokenizer();
  const bool is_chat = body["messages"] && !body["prompt"];
  const Prompt prompt =
      is_chat ? read_chat_prompt(call.model, body)
              : tokenize_prompt(call.model, body, body["prompt"].as<std::string>(), "prompt", true);
  const std::vector<TokenId>& tokens = prompt.tokens;
  Json strings;
  if (body["return_token_strs"].value_or(false)) {
    strings = Json::array();
    for (const TokenId token : tokens) strings.push_back(tokenizer.token_string(token));
  }
  call.exchange->respond(
      http::json_response(dump_json({{"count", tokens.size()},
                                     {"max_model_len", call.model.config().max_model_len},
                                     {"tokens", tokens},
                                     {"token_strs", std::move(strings)}})));
}

void detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.model.prompter().tokenizer();
  const auto tokens = call.body["tokens"].as<std::vector<TokenId>>();
  validate_tokens(tokens, "tokens",
                  std::max(call.model.config().vocab_size, tokenizer.vocabulary_size()));
  const std::string text = tokenizer.decode(tokens, /*skip_special_tokens=*/false);
  call.exchange->respond(http::json_response(dump_json({{"prompt", text}})));
}

}  // namespace tokenmill::openai
