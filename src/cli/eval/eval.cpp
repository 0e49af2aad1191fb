#include "cli/eval/eval.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/resources.h"
#include "cli/arguments.h"
#include "cli/eval/corpus.h"
#include "cli/eval/report.h"
#include "cli/eval/scorer.h"
#include "cli/output.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"
#include "frontend/download.h"
#include "frontend/loading.h"

namespace tokenmill::eval {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill eval MODEL --text FILE [--against MODEL] [OPTIONS]\n\n"
    "Measures a model's perplexity on a text, and how far its predictions are from those of\n"
    "another. It takes the options of 'tokenmill serve' (see --help=all), such as --quantization\n"
    "and --kv-cache-dtype, which apply only to the first model.\n";

constexpr int kDefaultWindow = 512;

struct EvalOptions {
  std::string text_file;
  std::string against;
  std::optional<int> window;
  std::optional<int> windows;
  int skip = 0;
  bool as_json = false;
  bool disable_progress = false;
};

options::Group flags_of(EvalOptions& eval) {
  using namespace options::rows;
  using options::variable;
  // clang-format off
  return {"Evaluation", {
      works("--text", text(), variable(eval.text_file), "The file to score."),
      works("--against", text(), variable(eval.against),
            "The model to compare with. It runs as stored, with float32 arithmetic."),
      works("--window", integer(2, 1 << 24), variable(eval.window),
            "Tokens of each stretch that is scored apart: 512, or as many as fit."),
      works("--windows", integer(1), variable(eval.windows),
            "How many to score, from the start. Without it, every whole one."),
      works("--skip", integer(), variable(eval.skip),
            "Predictions to leave out at each window's start. llama-perplexity leaves out half."),
      works("--json", boolean(), variable(eval.as_json), "Print JSON."),
      works("--disable-tqdm", boolean(), variable(eval.disable_progress), "Show no progress."),
  }};
  // clang-format on
}

options::Resolved resolve(const options::Settings& settings, const EvalOptions& eval) {
  options::Resolved resolved = settings.resolve();
  if (eval.text_file.empty()) throw Error("eval needs a text to score: --text FILE");
  if (!resolved.options.frontend.lora_modules.empty()) {
    throw Error("eval applies no adapter: merge it into the model, or drop --lora-modules");
  }
  resolved.options.engine.speculation.method = EngineOptions::Speculation::Method::none;
  return resolved;
}

Options options_of_reference(Options options, const std::string& name) {
  if (name != options.source.model) {
    options.source.model = name;
    options.source.revision.clear();
    options.source.tokenizer.clear();
    options.source.tokenizer_revision.clear();
  }
  options.engine.dtype = EngineOptions::Dtype::float32;
  options.engine.quantization = EngineOptions::Quantization::none;
  options.engine.kv_cache_dtype = EngineOptions::KvCacheDtype::automatic;
  options.engine.load_format = EngineOptions::LoadFormat::automatic;
  return options;
}

// A model before its weights are fetched.
struct Candidate {
  explicit Candidate(Options chosen)
      : options(std::move(chosen)),
        download(options),
        limits(choose_limits(options.engine, download.config())),
        tokenizer(download.fetch_tokenizer()) {
    if (download.config().task != ModelTask::generate) {
      throw Error("{} is a pooling model, which predicts no tokens", name());
    }
  }

  const std::string& name() const { return options.source.model; }
  int vocab_size() const { return download.config().vocab_size; }

  ModelOnBackend load(std::string_view role, size_t memory_limit, ThreadPool& pool) {
    return load_onto_backend(options.engine, download.fetch_weights().target,
                             {role, limits, kPageTokenMultiple, memory_limit}, pool);
  }

  Options options;
  Download download;
  StepLimits limits;
  Tokenizer tokenizer;
};

struct Windows {
  std::vector<TokenId> tokens;  // End to end.
  int length = 0;
  int first_scored = 0;  // In each.

  int count() const { return static_cast<int>(tokens.size() / length); }
  std::span<TokenId> at(size_t index) { return std::span(tokens).subspan(index * length, length); }
};

// As llama-perplexity does, this cuts the tokens first, and then lets BOS replace each window's
// first.
Windows cut_windows(const std::string& text, const Tokenizer& tokenizer, int length,
                    const EvalOptions& eval) {
  const std::vector<TokenId> opening = opening_tokens(tokenizer);
  const size_t most = eval.windows ? static_cast<size_t>(*eval.windows) * length : SIZE_MAX;
  std::vector<TokenId> tokens = encode_in_pieces(tokenizer, text, most);
  tokens.insert(tokens.begin(), opening.begin(), opening.end());

  const int first_scored =
      std::max(std::min(eval.skip, length) + 1, static_cast<int>(opening.size()));
  if (first_scored >= length) {
    throw Error("a window of {} tokens leaves none to score: raise --window or lower --skip",
                length);
  }
  if (std::ssize(tokens) <= first_scored) {
    throw Error("{} is too short: scoring needs {} tokens, and it has {}", eval.text_file,
                first_scored + 1, tokens.size());
  }
  if (!eval.window && std::ssize(tokens) < length) length = static_cast<int>(tokens.size());
  const size_t count =
      eval.windows.value_or(std::max<int>(1, static_cast<int>(tokens.size() / length)));
  if (tokens.size() < count * length) {
    throw Error("{} is too short: it has {} tokens, not {} times {}. Lower --window or --windows",
                eval.text_file, tokens.size(), count, length);
  }
  tokens.resize(count * length);
  Windows windows{std::move(tokens), length, first_scored};
  for (size_t i = 0; i < count; ++i) std::ranges::copy(opening, windows.at(i).begin());
  return windows;
}

int choose_window(const EvalOptions& eval, const Candidate& model, const Candidate* reference) {
  const Candidate& shorter =
      reference && reference->limits.positions < model.limits.positions ? *reference : model;
  const int context = shorter.limits.positions;
  if (eval.window > context) {
    throw Error("--window {} is more than the {} tokens of context that {} has", *eval.window,
                context, shorter.name());
  }
  return eval.window.value_or(std::min(kDefaultWindow, context));
}

void check_vocabulary(std::span<const TokenId> tokens, const Candidate& model,
                      const Candidate* reference) {
  if (reference && reference->vocab_size() != model.vocab_size()) {
    throw Error("--against: the vocabularies differ: {} has {} tokens, and {} has {}", model.name(),
                model.vocab_size(), reference->name(), reference->vocab_size());
  }
  for (const TokenId token : std::set(tokens.begin(), tokens.end())) {
    if (token >= model.vocab_size()) {
      throw Error("the tokenizer gives the id {}, but {} has only {} tokens", token, model.name(),
                  model.vocab_size());
    }
    if (reference &&
        reference->tokenizer.token_bytes(token) != model.tokenizer.token_bytes(token)) {
      throw Error("--against: the vocabularies differ: token {} is '{}' in {}, and '{}' in {}",
                  token, model.tokenizer.token_string(token), model.name(),
                  reference->tokenizer.token_string(token), reference->name());
    }
  }
}

void evaluate(const EvalOptions& eval, Windows& windows, Candidate& model, Candidate* reference) {
  const Options& options = model.options;
  const ThreadChoice threads = threads_for(options);
  ThreadPool pool(threads.threads, threads.cpus);
  pool.bind_caller();

  size_t memory = usable_memory(options.process.system_root);
  ModelOnBackend loaded = model.load("Weights", memory, pool);
  log::info("Compute: {}; KV cache: {}", loaded.backend->description(),
            name_of(loaded.cache.format));
  memory -= std::min(memory, loaded.backend->memory_use().weights);
  Subject subject(model.name(), std::move(loaded), windows.length);
  std::optional<Subject> against;
  if (reference) {
    against.emplace(reference->name(), reference->load("Reference weights", memory, pool),
                    windows.length);
  }

  Scorer scorer(subject, against ? &*against : nullptr, pool);
  auto progress = start_progress("Windows", windows.count(), !eval.disable_progress);
  for (int index = 0; index < windows.count(); ++index) {
    scorer.score(windows.at(index), windows.first_scored);
    if (progress) progress->update(index + 1);
  }
  progress.reset();
  log::flush();
  const auto print = eval.as_json ? print_json : print_table;
  print({model.name(), eval.against, windows.length, windows.count(), scorer.scores()});
}

}  // namespace

int run(std::span<const std::string> arguments) {
  EvalOptions eval;
  const auto options = read_flags(arguments, {.usage = kUsage,
                                              .own = {flags_of(eval)},
                                              .inherited = options::table(),
                                              .resolve = [&eval](options::Settings& settings) {
                                                return resolve(settings, eval);
                                              }});
  if (!options) return 0;

  const std::string text = read_corpus(eval.text_file);
  Candidate model(*options);
  std::unique_ptr<Candidate> reference;
  if (!eval.against.empty()) {
    reference = std::make_unique<Candidate>(options_of_reference(*options, eval.against));
  }
  Windows windows =
      cut_windows(text, model.tokenizer, choose_window(eval, model, reference.get()), eval);
  check_vocabulary(windows.tokens, model, reference.get());
  evaluate(eval, windows, model, reference.get());
  return 0;
}

}  // namespace tokenmill::eval
