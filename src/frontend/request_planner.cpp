#include "frontend/request_planner.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "frontend/context_window.h"
#include "frontend/request_bounds.h"
#include "frontend/request_settings.h"
#include "frontend/worker_pool.h"

namespace tokenmill {
namespace {

template <class Item>
void remove_repeats(std::vector<Item>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

void check_shape(const GenerationRequest& request) {
  const FieldNames& fields = request.fields;
  const auto is_empty = [](const Prompt& prompt) { return prompt.tokens.empty(); };
  if (request.prompts.empty() || std::ranges::any_of(request.prompts, is_empty)) {
    throw InvalidRequest(fields.prompt, "'{}' must not be empty.", fields.prompt);
  }
  const int least = request.text.echo ? 0 : 1;
  if (request.sampling.max_tokens.value_or(least) < least) {
    throw InvalidRequest(fields.max_tokens, "'{}' must be at least {}, got {}.", fields.max_tokens,
                         least, *request.sampling.max_tokens);
  }
}

void plan_group(const GenerationRequest& request, Request& planned) {
  planned.choices = request.choices_per_prompt;
  if (request.use_beam_search) {
    planned.beam_search = {.width = request.width(), .length_penalty = request.length_penalty};
  } else if (!request.sampling.is_greedy()) {  // greedy candidates would all be the same
    planned.choices = request.width();
    planned.reports_likelihoods = planned.choices > request.choices_per_prompt;
  }
}

// A word has other tokens after a space than at the start of a line.
std::vector<std::vector<TokenId>> spell(const Tokenizer& tokenizer,
                                        const std::vector<std::string>& bad_words) {
  std::vector<std::vector<TokenId>> spellings;
  for (const std::string& word : bad_words) {
    const size_t start = word.find_first_not_of(' ');
    const std::string bare = start == std::string::npos ? word : word.substr(start);
    for (const std::string& text : {bare, " " + bare}) {
      std::vector<TokenId> tokens = tokenizer.encode(text, /*add_special_tokens=*/false);
      if (!tokens.empty()) spellings.push_back(std::move(tokens));
    }
  }
  remove_repeats(spellings);
  return spellings;
}

GrammarLimits grammar_limits(const FrontendOptions& options) {
  return {.schema_bytes = options.max_schema_bytes,
          .grammar_bytes = options.max_grammar_bytes,
          .regex_bytes = options.max_regex_bytes,
          .cpu_seconds = options.max_grammar_compile_time.count()};
}

Grammar compile_aside(const GrammarCompiler& compiler, const GrammarSpec& spec) try {
  const WorkerPool::Aside aside;
  return compiler.compile(spec);
} catch (const GrammarCompiler::Busy& error) {
  throw QueueFull("{}", error.what());
}

}  // namespace

RequestPlanner::RequestPlanner(const FrontendOptions& options, const Tokenizer& tokenizer,
                               const GenerationDefaults& defaults, const EngineLoop& engine)
    : options_(options),
      tokenizer_(tokenizer),
      defaults_(defaults),
      engine_(engine),
      grammars_(tokenizer, engine.config().vocab_size, end_tokens(), grammar_limits(options)) {}

std::vector<Request> RequestPlanner::plan(GenerationRequest& request, AdapterId adapter) const {
  check_shape(request);
  check_choices(request);
  check_setting_sizes(request, options_);
  Request common{.sampling = plan_sampling(request),
                 .priority = request.priority,
                 .cache_salt = request.cache_salt,
                 .adapter = adapter};
  plan_group(request, common);

  std::vector<Request> planned;
  int64_t most_tokens = 0;
  for (const Prompt& prompt : request.prompts) {
    fit(request, prompt, planned.emplace_back(common));
    most_tokens += *planned.back().sampling.max_tokens;
  }
  check_logprob_count(request, most_tokens, engine_.config().vocab_size, options_);

  if (request.constraint) {
    const Grammar grammar = compile_aside(grammars_, *request.constraint);
    std::ranges::copy(grammar->special_tokens(),
                      std::back_inserter(request.text.kept_special_tokens));
    const auto constraint = constrain_to(*grammar);
    for (Request& one : planned) one.constraint = constraint;
  }
  return planned;
}

// The tokenizer's own comes first.
std::vector<TokenId> RequestPlanner::end_tokens() const {
  std::vector<TokenId> tokens = defaults_.eos_token_ids;
  if (const std::optional<TokenId> eos = tokenizer_.eos_token()) {
    std::erase(tokens, *eos);
    tokens.insert(tokens.begin(), *eos);
  }
  std::erase_if(
      tokens, [this](TokenId token) { return token < 0 || token >= engine_.config().vocab_size; });
  return tokens;
}

SamplingParams RequestPlanner::plan_sampling(const GenerationRequest& request) const {
  SamplingParams sampling = request.sampling;
  for (const TokenId token : end_tokens()) {
    if (token == tokenizer_.eos_token()) {
      sampling.eos_token_id = token;
    } else if (!sampling.ignore_eos || request.constraint) {  // in a grammar, nothing follows it
      sampling.stop_token_ids.push_back(token);
    }
  }
  remove_repeats(sampling.stop_token_ids);
  if (sampling.allowed_token_ids) remove_repeats(*sampling.allowed_token_ids);
  sampling.bad_words = spell(tokenizer_, request.bad_words);
  return sampling;
}

void RequestPlanner::fit(const GenerationRequest& request, const Prompt& prompt,
                         Request& planned) const {
  const int max_tokens = fit_max_tokens(request, prompt, engine_.config().max_model_len);
  planned.prompt = prompt.tokens;
  planned.images = prompt.images;
  planned.sampling.max_tokens = std::min(max_tokens, defaults_.max_new_tokens.value_or(max_tokens));
  validate_as(engine_, planned, request.fields);
}

void validate_as(const EngineLoop& engine, const Request& request, const FieldNames& names) {
  try {
    engine.validate(request);
  } catch (const InvalidRequest& error) {
    std::string field = error.field();
    if (field == "prompt") field = names.prompt;
    if (field == "max_tokens") field = names.max_tokens;
    if (field == "logprobs") field = names.logprobs;
    throw InvalidRequest(field, "{}", error.what());
  }
}

}  // namespace tokenmill
