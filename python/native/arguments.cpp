#include "native/arguments.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "base/log_format.h"
#include "base/strings.h"
#include "engine/options/command_line.h"
#include "frontend/chat_images.h"
#include "frontend/chat_request.h"
#include "frontend/pooling_reader.h"
#include "frontend/request_bounds.h"
#include "frontend/request_reader.h"
#include "frontend/request_settings.h"

namespace tokenmill::python {
namespace {

// The queue has no limit here, so this keeps a slip of the finger from taking all memory.
constexpr int kMaxChoices = 16384;

bool is_for_the_network(const options::Group& group) {
  return group.title.find("HTTP") != std::string_view::npos ||
         group.title.find("TLS") != std::string_view::npos;
}

Keyword describe(const options::Option& option) {
  Keyword keyword{.name = std::string(option.name().substr(2)),
                  .is_switch = option.type.kind == options::Kind::boolean,
                  .takes_many = option.type.takes_many(),
                  .is_secret = option.type.secret,
                  .help = std::string(option.help)};
  std::ranges::replace(keyword.name, '-', '_');
  for (const std::string_view name : split(option.names, ' ')) {
    if (name.starts_with('-')) keyword.flags.emplace_back(name);
  }
  if (option.disposition != options::Disposition::works) {
    const bool is_ignored = option.disposition == options::Disposition::ignored;
    keyword.help = fmt::format("{}: {}.", is_ignored ? "No effect" : "Not supported", option.help);
  }
  return keyword;
}

// A server's defaults guard it against strangers, and here the caller owns the process.
options::Settings in_process_defaults() {
  options::Settings defaults;
  defaults.set("max_num_queued_reqs", 1 << 30);
  defaults.set("max_image_bytes", 1 << 30);
  defaults.set("trust_request_chat_template", true);
  return defaults;
}

void check_width(const GenerationRequest& request) {
  if (request.width() <= kMaxChoices) return;
  const char* field = request.width() > request.choices_per_prompt ? "best_of" : "n";
  throw InvalidRequest(field, "'{}' must be at most {}, got {}.", field, kMaxChoices,
                       request.width());
}

GenerationRequest read_completion(const ServedModel& model, const Field& body) {
  GenerationRequest request = read_generation_request(model, body);
  const Field given = body["prompt"];
  Prompt prompt = given.is_string()
                      ? tokenize_prompt(model, body, given.as<std::string>(), "prompt", true)
                      : Prompt{.tokens = given.as<std::vector<TokenId>>()};
  const Field images = body["multi_modal_data"]["image"];
  std::vector<Field> urls;
  urls.reserve(images.size());
  for (size_t i = 0; i < images.size(); ++i) urls.push_back(images.item(i));
  check_image_count(model, urls, images.path());
  add_images(model, urls, prompt);
  request.prompts.push_back(std::move(prompt));
  truncate_prompts(model, body, request);
  return request;
}

// Where the server refuses a reply that could overflow the context, Python's ends there.
void shorten_to_fit(GenerationRequest& request, int max_model_len) {
  SamplingParams& sampling = request.sampling;
  const auto room = std::max<int64_t>(max_model_len - std::ssize(request.prompts[0].tokens), 1);
  if (sampling.max_tokens > room) sampling.max_tokens = static_cast<int>(room);
  if (sampling.min_tokens > room) sampling.min_tokens = static_cast<int>(room);
}

}  // namespace

std::vector<Keyword> list_keywords() {
  std::vector<Keyword> keywords;
  for (const options::Group& group : options::table()) {
    if (is_for_the_network(group)) continue;
    for (const options::Option& option : group.options) {
      if (option.name().starts_with("--") && option.name() != "--help") {
        keywords.push_back(describe(option));
      }
    }
  }
  return keywords;
}

Options read_options(const std::string& keywords) {
  const Json given = parse_json(keywords);
  options::Settings settings;
  for (const auto& [name, value] : given.items()) settings.set(name, value);
  settings.forget_unset();
  std::vector<std::string> flags;
  if (const auto file = settings.get("--config")) {
    flags.push_back("--config=" + std::get<std::string>(*file));
  }
  settings.fall_back_on(options::read_settings(flags, std::getenv));
  settings.fall_back_on(in_process_defaults());
  options::Resolved resolved = settings.resolve();
  log::set_level(resolved.options.process.log_level);
  log::set_format(resolved.options.process.log_format);
  for (const std::string& note : resolved.notes) log::info("{}", note);
  return std::move(resolved.options);
}

void check_generation(const std::string& arguments) {
  const Json json = parse_json(arguments);
  const Field body(&json);
  GenerationRequest request{.prompts = {Prompt()}};
  read_request_settings(body, request);
  SamplingParams& sampling = request.sampling;
  body["logprobs"].read_into(sampling.logprobs);
  // Only a model knows its vocabulary.
  sampling.stop_token_ids.clear();
  sampling.logit_bias.clear();
  if (auto& ids = sampling.allowed_token_ids) std::ranges::fill(*ids, 0);
  validate(sampling, /*vocab_size=*/1, kAllLogprobs);
  check_choices(request);
  check_width(request);
  // And only a model knows its limits.
  check_setting_sizes(request, {.max_stop_strings = INT32_MAX,
                                .max_bad_words = INT32_MAX,
                                .max_phrase_bytes = INT32_MAX,
                                .max_copied_bytes = INT64_MAX});
}

GenerationRequest read_generation(ServedModel& model, const std::string& arguments) {
  Json json = parse_json(arguments);
  // OpenAI's routes each have rules of their own for these two.
  const auto logprobs = Field(&json)["logprobs"].optional<int>();
  const bool streams = Field(&json)["stream"].value_or(false);
  json.erase("logprobs");
  json.erase("stream");
  // It sets no limit, and must not make truncate_prompt_tokens=-1 give up the whole prompt for it.
  if (Field(&json)["max_tokens"].value_or(0) >= model.config().max_model_len) {
    json.erase("max_tokens");
  }

  const Field body(&json);
  GenerationRequest request =
      body["messages"] ? read_chat_request(model, body).generation : read_completion(model, body);
  request.id = body["request_id"].as<std::string>();
  request.stream = streams;
  request.sampling.logprobs = logprobs;
  request.fields.logprobs = "logprobs";
  request.text.tokens_as_ids = false;
  check_width(request);
  shorten_to_fit(request, model.config().max_model_len);
  return request;
}

PoolingRequest read_pooling(ServedModel& model, const std::string& arguments, PoolingTask task) {
  const Json json = parse_json(arguments);
  const Field body(&json);
  PoolingRequest request = task == PoolingTask::score
                               ? read_score_request(model, body, {body["query"].as<std::string>()},
                                                    {body["document"].as<std::string>()}, "input")
                               : read_pooling_request(model, body, task);
  request.id = body["request_id"].as<std::string>();
  return request;
}

std::string render_chat(const Prompter& prompter, const std::string& arguments) {
  const Json json = parse_json(arguments);
  const Field body(&json);
  return prompter
      .render({.messages = body["messages"].json(),
               .tools = body["tools"].list_of_objects(),
               .documents = body["documents"].list_of_objects(),
               .template_variables = body["chat_template_kwargs"].object(),
               .chat_template = body["chat_template"].optional<std::string>(),
               .add_generation_prompt = body["add_generation_prompt"].as<bool>(),
               .continue_final_message = body["continue_final_message"].as<bool>()})
      .text;
}

}  // namespace tokenmill::python
