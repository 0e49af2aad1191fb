#include "frontend/chat_request.h"

#include <mutex>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "frontend/chat_images.h"
#include "frontend/chat_tools.h"
#include "frontend/messages.h"
#include "frontend/request_reader.h"
#include "text/parsers/reply_parser.h"

namespace tokenmill {
namespace {

using Choice = ChatTools::Choice;

constexpr std::string_view kDroppedTools =
    "The chat template does not show tools to the model. Start the server with a --chat-template "
    "that does, such as tool_chat_template_hermes.jinja.";

// It belongs to the template, so only those who may bring one may choose it.
std::optional<FrontendOptions::ContentFormat> read_content_format(const ServedModel& model,
                                                                  const Field& field) {
  using enum FrontendOptions::ContentFormat;
  if (!field || !model.options().trust_request_chat_template) return std::nullopt;
  if (field.json() == "string") return string;
  if (field.json() == "openai") return openai;
  if (field.json() != "auto") field.refuse("'auto', 'string' or 'openai'");
  return std::nullopt;
}

RenderedChat render(const ServedModel& model, const Field& body) {
  const Field tools = body["tools"];
  const Field choice = body["tool_choice"];
  const bool hides_tools =
      model.options().exclude_tools_when_tool_choice_none && choice && choice.json() == "none";
  const Field variables = body["chat_template_kwargs"];
  Json template_variables = variables ? *variables.object() : Json::object();
  if (const Field effort = body["reasoning_effort"]; effort && !variables["reasoning_effort"]) {
    template_variables["reasoning_effort"] = effort.as<std::string>();
  }
  const bool continues = body["continue_final_message"].value_or(false);
  return model.prompter().render(
      {.messages = body["messages"].json(),
       .tools = tools.size() > 0 && !hides_tools ? tools.list_of_objects() : nullptr,
       .documents = body["documents"].list_of_objects(),
       .template_variables = &template_variables,
       .chat_template = body["chat_template"].optional<std::string>(),
       .content_format = read_content_format(model, body["chat_template_content_format"]),
       .add_generation_prompt = body["add_generation_prompt"].value_or(!continues),
       .continue_final_message = continues});
}

Prompt make_prompt(const ServedModel& model, const Field& body, RenderedChat chat,
                   const std::vector<Field>& images) {
  if (chat.drops_tools) {
    static std::once_flag warned;
    std::call_once(warned, [] { log::warning("{}", kDroppedTools); });
  }
  Prompt prompt = tokenize_prompt(model, body, std::move(chat.text), "messages", false);
  add_images(model, images, prompt);
  return prompt;
}

// A grammar can force a call from any model, but one that is to choose must know its tools.
void check_prompt(const RenderedChat& chat, const ChatTools& tools) {
  if (chat.text.empty()) {
    throw InvalidRequest("messages", "The chat template turned 'messages' into an empty prompt.");
  }
  if (chat.drops_tools && tools.choice == Choice::automatic) {
    throw InvalidRequest("tools", "{}", kDroppedTools);
  }
}

std::optional<int> read_logprob_count(const Field& body) {
  const int count = body["top_logprobs"].value_or(0);
  if (body["logprobs"].value_or(false)) return count;
  if (count == 0) return std::nullopt;
  throw InvalidRequest("top_logprobs", "'top_logprobs' needs 'logprobs' to be true.");
}

GenerationRequest read_generation(const ServedModel& model, const Field& body) {
  GenerationRequest request = read_generation_request(model, body);
  request.fields = {.prompt = "messages", .logprobs = "top_logprobs"};
  if (const Field newer = body["max_completion_tokens"]) {
    request.sampling.max_tokens = newer.as<int>();
    request.fields.max_tokens = newer.path();
  }
  request.sampling.logprobs = read_logprob_count(body);
  return request;
}

const ToolFormat* choose_tool_format(const Prompter& prompter, Choice choice) {
  if (choice == Choice::none) return nullptr;
  if (choice == Choice::named) return &named_tool_format();
  if (choice == Choice::required) return &required_tool_format();
  if (prompter.tool_format() != nullptr) return prompter.tool_format();
  throw InvalidRequest("tool_choice",
                       "\"auto\" tool choice requires --enable-auto-tool-choice and "
                       "--tool-call-parser to be set.");
}

ReplySyntax make_syntax(const Prompter& prompter, const ChatTools& tools) {
  ReplySyntax syntax{.reasoning = prompter.reasoning_format(),
                     .tool_format = choose_tool_format(prompter, tools.choice)};
  for (const ChatTools::Tool& tool : tools.callable) syntax.tools.add(tool.name, tool.parameters);
  if (tools.choice == Choice::named) syntax.named_tool = tools.callable.front().name;
  return syntax;
}

// Only the reply's own turn counts: earlier ones may mention the markers.
ReasoningState find_reasoning_start(const ReasoningFormat& format, const Field& body,
                                    const RenderedChat& chat) {
  if (const auto state = format.state_set_by(chat.text)) return *state;
  if (body["continue_final_message"].value_or(false)) {
    const Field messages = body["messages"];
    const std::string begun = text_of_message(messages.item(messages.size() - 1));
    if (!begun.empty()) return format.state_after(begun);
  }
  return chat.forbids_thinking ? ReasoningState::may_begin : format.usual_start;
}

// `response_format` and stop strings are about content, of which a forced call has none.
void force_call(const ChatTools& tools, const FrontendOptions& options,
                GenerationRequest& request) {
  if (request.constraint && !request.constraint->field.starts_with("response_format")) {
    throw InvalidRequest(request.constraint->field,
                         "Only one of '{}' and 'tool_choice' may constrain the output.",
                         request.constraint->field);
  }
  request.text.stop.clear();
  request.constraint = forced_call_grammar(tools);
  request.constraint->disable_any_whitespace = options.disable_any_whitespace;
}

GrammarSpec::Prelude reasoning_prelude(const ReplySyntax& syntax) {
  if (syntax.reasoning_start == ReasoningState::over) return {};
  const ReasoningFormat& format = *syntax.reasoning;
  GrammarSpec::Prelude prelude{.ends = {format.ends.begin(), format.ends.end()}};
  if (syntax.reasoning_start == ReasoningState::may_begin) {
    prelude.begins = {format.begins.begin(), format.begins.end()};
  }
  return prelude;
}

std::vector<TokenId> special_tokens_among(const std::vector<std::string_view>& texts,
                                          const Tokenizer& tokenizer) {
  std::vector<TokenId> tokens;
  for (const std::string_view text : texts) {
    const std::optional<TokenId> token = tokenizer.find_token(text);
    if (token && tokenizer.is_special(*token)) tokens.push_back(*token);
  }
  return tokens;
}

// ChatGLM3 ends its turn by opening the next, which only the code that comes with it says.
void add_turn_ends(const Tokenizer& tokenizer, SamplingParams& sampling) {
  const std::vector<TokenId> ends =
      special_tokens_among({"<|user|>", "<|observation|>"}, tokenizer);
  if (ends.size() < 2 || sampling.ignore_eos) return;
  sampling.stop_token_ids.insert(sampling.stop_token_ids.end(), ends.begin(), ends.end());
}

}  // namespace

ChatRequest read_chat_request(ServedModel& model, const Field& body) {
  const Prompter& prompter = model.prompter();
  const ChatTools tools = read_chat_tools(body);
  ReplySyntax syntax = make_syntax(prompter, tools);
  GenerationRequest request = read_generation(model, body);
  const std::vector<Field> images = read_image_urls(model, body);
  RenderedChat chat = render(model, body);
  check_prompt(chat, tools);

  if (syntax.reasoning != nullptr) {
    syntax.reasoning_start = find_reasoning_start(*syntax.reasoning, body, chat);
  }
  if (tools.is_forced()) force_call(tools, model.options(), request);
  if (request.constraint) request.constraint->prelude = reasoning_prelude(syntax);
  request.text.kept_special_tokens = special_tokens_among(syntax.marks(), prompter.tokenizer());
  add_turn_ends(prompter.tokenizer(), request.sampling);
  request.prompts.push_back(make_prompt(model, body, std::move(chat), images));
  truncate_prompts(model, body, request);

  const ChatDecoder::Settings settings{
      .shows_reasoning = body["include_reasoning"].value_or(true),
      .shows_content = !tools.is_forced(),
      .parallel_calls = tools.parallel,
      .short_call_ids = prompter.tool_format() != nullptr && prompter.tool_format()->has_short_ids};
  return {std::move(request), ChatDecoder(std::move(syntax), settings)};
}

Prompt read_chat_prompt(ServedModel& model, const Field& body) {
  const std::vector<Field> images = read_image_urls(model, body);
  return make_prompt(model, body, render(model, body), images);
}

}  // namespace tokenmill
