// Lets the Python tests compare src/text with Transformers: reads one JSON request a line, and
// answers each with a line that holds {"result": ...} or {"error": ...}.

#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"
#include "text/tokenizer.h"

namespace tokenmill {
namespace {

std::vector<TokenId> ids(const Json& list) { return list.get<std::vector<TokenId>>(); }

Json stream(const Tokenizer& tokenizer, const Json& request) {
  Detokenizer detokenizer(tokenizer, ids(request.at("prompt")), request.at("skip"),
                          ids(request.value("kept", Json::array())));
  Json pieces = Json::array();
  for (const TokenId token : ids(request.at("ids"))) pieces.push_back(detokenizer.push(token));
  pieces.push_back(detokenizer.finish());
  return pieces;
}

Json describe_tokens(const Tokenizer& tokenizer, const Json& request) {
  Json tokens = Json::array();
  for (const TokenId token : ids(request.at("ids"))) {
    const std::string bytes = tokenizer.token_bytes(token);
    tokens.push_back({{"string", tokenizer.token_string(token)},
                      {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())},
                      {"text", tokenizer.token_text(token)},
                      {"special", tokenizer.is_special(token)}});
  }
  return tokens;
}

Json encode_pair(const Tokenizer& tokenizer, const Json& request) {
  const auto texts = request.at("texts").get<std::vector<std::string>>();
  const auto second = texts.size() > 1 ? std::optional<std::string_view>(texts[1]) : std::nullopt;
  const auto encoding = tokenizer.encode_pair(texts.at(0), second, request.at("limit").get<int>());
  return {{"input_ids", encoding.ids}, {"token_type_ids", encoding.type_ids}};
}

Json chat(const Json& request) {
  const auto chat_template =
      ChatTemplate::load(request.at("folder").get<std::string>(), request.value("template", ""));
  if (!chat_template) return nullptr;
  if (!request.contains("messages")) {
    return {{"parts", chat_template->wants_content_parts()},
            {"developer", chat_template->knows_developer_role()}};
  }
  const auto optional = [&](const char* key) {
    return request.contains(key) ? &request[key] : nullptr;
  };
  return chat_template->render(
      {.messages = request["messages"],
       .tools = optional("tools"),
       .documents = optional("documents"),
       .variables = optional("variables"),
       .add_generation_prompt = request.value("add_generation_prompt", false),
       .continue_final_message = request.value("continue_final_message", false)});
}

Json answer(std::optional<Tokenizer>& tokenizer, const Json& request) {
  const std::string action = request.at("action");
  if (action == "chat") return chat(request);
  if (action == "load") {
    tokenizer.emplace(request.at("folder").get<std::string>());
    return {{"size", tokenizer->vocabulary_size()}, {"eos", tokenizer->eos_token().value_or(-1)}};
  }
  const Tokenizer& loaded = tokenizer.value();
  if (action == "encode") return loaded.encode(request.value("text", ""), request.at("special"));
  if (action == "pair") return encode_pair(loaded, request);
  if (action == "decode") return loaded.decode(ids(request.at("ids")), request.at("skip"));
  if (action == "stream") return stream(loaded, request);
  check(action == "tokens", "unknown action");
  return describe_tokens(loaded, request);
}

}  // namespace
}  // namespace tokenmill

int main() try {
  using tokenmill::Json;
  std::optional<tokenmill::Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply["result"] = tokenmill::answer(tokenizer, tokenmill::parse_json(line));
    } catch (const tokenmill::Error& error) {
      reply["error"] = error.what();
    }
    // Unlike dump_json, this throws on text that is not UTF-8.
    std::cout << reply.dump() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
