#include "engine/options/compound_values.h"
#include "engine/options/field.h"
#include "engine/options/groups.h"

namespace tokenmill::options::rows {

using enum InVllm;

namespace {

void store_structured_outputs(Options& options, const ValueType&, const Value& value) {
  read_structured_outputs_config(std::get<std::string>(value), options.frontend);
}

void store_lora_modules(Options& options, const ValueType&, const Value& value) {
  options.frontend.lora_modules = parse_lora_modules(std::get<std::vector<std::string>>(value));
}

void store_image_limit(Options& options, const ValueType&, const Value& value) {
  read_image_limit(std::get<std::string>(value), options.frontend.max_images_per_prompt);
}

void store_no_images(Options& options, const ValueType&, const Value& value) {
  if (std::get<bool>(value)) options.frontend.max_images_per_prompt = 0;
}

}  // namespace

// clang-format off

Rows generation() {
  using enum EngineOptions::LogprobsMode;
  using Format = FrontendOptions::ContentFormat;
  return {
      works("--served-model-name", words(), field(&FrontendOptions::served_model_names),
            "The names that requests may use; by default the model's. Replies carry the first."),
      works("--chat-template", text(), field(&FrontendOptions::chat_template),
            "A Jinja file, or its text, to use instead of the model's template."),
      works("--chat-template-content-format",
            one_of({{"auto", Format::automatic}, {"string", Format::string},
                    {"openai", Format::openai}}),
            field(&FrontendOptions::chat_template_content_format),
            "Whether the template gets a message's content as a string or as a list of parts."),
      works("--default-chat-template-kwargs", json_object(),
            field(&FrontendOptions::default_chat_template_kwargs),
            "Variables for the template. A request's chat_template_kwargs win over them.", newer),
      works("--trust-request-chat-template", boolean(),
            field(&FrontendOptions::trust_request_chat_template),
            "Let a request bring its own template.", newer),
      works("--response-role", text(), field(&FrontendOptions::response_role),
            "The role of the message in a chat reply."),
      works("--generation-config", text(), field(&FrontendOptions::generation_config),
            "Where sampling defaults come from: auto for the model's generation_config.json, "
            "vllm for no file, or a folder that holds one."),
      works("--override-generation-config", json_object(),
            field(&FrontendOptions::override_generation_config),
            "Sampling defaults that win over that file's."),
      works("--seed", integer(-kNoLimit, kNoLimit), field(&EngineOptions::seed),
            "Makes the requests that bring no seed repeatable."),
      works("--max-logprobs", integer(EngineOptions::kUnlimited), field(&EngineOptions::max_logprobs),
            "The most logprobs that a request may ask for per token, or -1 for no limit."),
      works("--logprobs-mode",
            one_of({{"raw_logprobs", raw_logprobs}, {"raw_logits", raw_logits},
                    {"processed_logprobs", processed_logprobs},
                    {"processed_logits", processed_logits}}),
            field(&EngineOptions::logprobs_mode),
            "Report logprobs or logits, from before or after the sampling rules."),
      works("--return-tokens-as-token-ids", boolean(),
            field(&FrontendOptions::return_tokens_as_token_ids),
            "Write the tokens in logprobs as token_id:7."),
      works("--enable-force-include-usage", boolean(),
            field(&FrontendOptions::enable_force_include_usage),
            "End every stream with a chunk of usage, asked for or not."),
      works("--stream-interval", integer(1), field(&FrontendOptions::stream_interval),
            "Tokens in each streamed chunk.", newer),
  };
}

Rows tools() {
  return {
      works("--enable-auto-tool-choice", boolean(), field(&FrontendOptions::enable_auto_tool_choice),
            "Let the model decide when to call a tool. It needs --tool-call-parser."),
      works("--tool-call-parser", text(), field(&FrontendOptions::tool_call_parser),
            "The format in which the model writes tool calls, such as hermes. The names are in "
            "docs/tools-and-reasoning.md."),
      works("--exclude-tools-when-tool-choice-none", boolean(),
            field(&FrontendOptions::exclude_tools_when_tool_choice_none),
            "Keep a request's tools from the template when its tool_choice is none."),
      works("--structured-outputs-config", json_object(), {store_structured_outputs},
            "Takes disable_any_whitespace, disable_additional_properties and reasoning_parser, as "
            "the three flags below. Its backend has no effect.", newer),
      works("--guided-decoding-disable-any-whitespace", boolean(),
            field(&FrontendOptions::disable_any_whitespace),
            "Allow no optional whitespace in JSON output.", older),
      works("--guided-decoding-disable-additional-properties", boolean(),
            field(&FrontendOptions::disable_additional_properties),
            "Allow only the properties that a schema names, unless it says otherwise.", older),
      works("--reasoning-parser", text(), field(&FrontendOptions::reasoning_parser),
            "The format in which the model sets its reasoning apart: deepseek_r1, qwen3 or granite."),
  };
}

Rows adapters() {
  return {
      works("--enable-lora", boolean(), field(&EngineOptions::enable_lora),
            "Serve LoRA adapters beside the model."),
      works("--lora-modules", {.kind = Kind::records}, {store_lora_modules},
            "PEFT adapters, each as name=path or as a JSON object with name, path and "
            "base_model_name. A path is a folder or a Hugging Face name."),
      works("--max-lora-rank", integer(1, 512), field(&EngineOptions::max_lora_rank),
            "The highest rank that an adapter may have."),
      works("--max-loras", integer(1), field(&EngineOptions::max_loras),
            "The most adapters that run at once; by default any number. Other adapters wait."),
      works("VLLM_ALLOW_RUNTIME_LORA_UPDATING", boolean(),
            field(&FrontendOptions::allow_runtime_lora_updating),
            "Open /v1/load_lora_adapter and /v1/unload_lora_adapter."),
  };
}

Rows images() {
  return {
      works("--limit-mm-per-prompt", any_json(), {store_image_limit},
            R"(The most images in a request, as {"image": 2} or image=2; by default 999.)"),
      works("--language-model-only", boolean(), {store_no_images}, "Take no images.", newer),
      works("--mm-processor-kwargs", json_object(), field(&FrontendOptions::mm_processor_kwargs),
            "Keys that replace those of preprocessor_config.json."),
      works("--allowed-local-media-path", text(), field(&FrontendOptions::allowed_local_media_path),
            "The folder under which file: URLs are read. Without it, none is."),
      works("--allowed-media-domains", words(), field(&FrontendOptions::allowed_media_domains),
            "The only hosts that images are fetched from, which may then be private ones. Without "
            "it, any host with a public address.", newer),
      works("VLLM_MEDIA_URL_ALLOW_REDIRECTS", boolean(),
            field(&FrontendOptions::allow_media_redirects), "Follow an image's redirects."),
      works("VLLM_IMAGE_FETCH_TIMEOUT", seconds(0.001), field(&FrontendOptions::image_fetch_timeout),
            "Seconds that fetching one image may take."),
      works("--max-image-bytes", size(1, kNoLimit), field(&FrontendOptions::max_image_bytes),
            "The largest image file.", none),
      works("--max-image-pixels", size(1, kNoLimit), field(&FrontendOptions::max_image_pixels),
            "The most pixels of an image, before it is resized.", none),
  };
}

Rows limits() {
  return {
      works("--max-request-sequences", integer(1), field(&FrontendOptions::max_request_sequences),
            "The most sequences of one request, which are its prompts times n; by default as many "
            "as --max-num-queued-reqs.", none),
      works("--max-prompt-bytes", size(1, kNoLimit), field(&FrontendOptions::max_prompt_bytes),
            "The longest text that is tokenized; by default 2 MiB, or 16 bytes for each token of "
            "context if that is more.", none),
      works("--max-stop-strings", integer(), field(&FrontendOptions::max_stop_strings),
            "The most strings in stop.", none),
      works("--max-bad-words", integer(), field(&FrontendOptions::max_bad_words),
            "The most strings in bad_words.", none),
      works("--max-phrase-bytes", size(1), field(&FrontendOptions::max_phrase_bytes),
            "The longest stop string or bad word.", none),
      works("--max-copied-bytes", size(1, kNoLimit), field(&FrontendOptions::max_copied_bytes),
            "The size of a field such as stop or logit_bias, times the request's sequences.", none),
      works("--max-reply-logprobs", size(1, kNoLimit), field(&FrontendOptions::max_reply_logprobs),
            "The most logprobs that a request of several sequences could return.", none),
      works("--max-schema-bytes", size(1), field(&FrontendOptions::max_schema_bytes),
            "The largest JSON schema, list of choices or structural tag.", none),
      works("--max-grammar-bytes", size(1), field(&FrontendOptions::max_grammar_bytes),
            "The largest EBNF or Lark grammar.", none),
      works("--max-regex-bytes", size(1), field(&FrontendOptions::max_regex_bytes),
            "The largest regex, also within a schema or a grammar.", none),
      works("--max-grammar-compile-time", seconds(0.001),
            field(&FrontendOptions::max_grammar_compile_time),
            "Seconds of CPU time that compiling any of those may take.", none),
      works("--max-template-steps", size(1000), field(&FrontendOptions::max_template_steps),
            "The most steps that the chat template may take. A short chat gets a sixteenth of them.",
            none),
  };
}

// clang-format on

}  // namespace tokenmill::options::rows
