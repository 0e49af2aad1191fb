#include "text/grammar.h"

#include <algorithm>
#include <array>
#include <list>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "bridge/call.h"
#include "text/tokenizer.h"

namespace tokenmill {
namespace {

constexpr size_t kCachedGrammars = 64;
constexpr size_t kMostOverdue = 4;

struct KindNames {
  const char* in_bridge;
  const char* in_messages;
};

KindNames names_of(GrammarSpec::Kind kind) {
  constexpr std::array<KindNames, 6> kNames = {{{"json_schema", "JSON schema"},
                                                {"json_object", "JSON format"},
                                                {"regex", "regex"},
                                                {"choice", "list of choices"},
                                                {"grammar", "grammar"},
                                                {"structural_tag", "structural tag"}}};
  return kNames.at(static_cast<size_t>(kind));
}

// JSON for `Spec` in bridge/src/grammar/spec.rs.
std::string to_bridge(const GrammarSpec& spec, const GrammarLimits& limits) {
  return dump_json({{"kind", names_of(spec.kind).in_bridge},
                    {"text", spec.text},
                    {"choices", spec.choices},
                    {"whitespace_pattern", spec.whitespace_pattern},
                    {"disable_any_whitespace", spec.disable_any_whitespace},
                    {"disable_additional_properties", spec.disable_additional_properties},
                    {"prelude_begins", spec.prelude.begins},
                    {"prelude_ends", spec.prelude.ends},
                    {"max_schema_bytes", limits.schema_bytes},
                    {"max_grammar_bytes", limits.grammar_bytes},
                    {"max_regex_bytes", limits.regex_bytes},
                    {"max_cpu_seconds", limits.cpu_seconds}});
}

template <class Function, class... Args>
void follow(const std::string& field, Function function, Args... args) {
  try {
    bridge::call(function, args...);
  } catch (const Error& error) {
    throw InvalidRequest(field, "the output's constraint cannot be followed further: {}",
                         error.what());
  }
}

}  // namespace

GrammarMatcher::GrammarMatcher(bridge::Matcher* handle, std::string field)
    : handle_(handle), field_(std::move(field)) {}

GrammarMatcher::GrammarMatcher(const GrammarMatcher& other)
    : handle_(nullptr), field_(other.field_) {
  follow(field_, bridge::tokenmill_matcher_copy, other.handle_, &handle_);
}

GrammarMatcher::GrammarMatcher(GrammarMatcher&& other) noexcept
    : handle_(std::exchange(other.handle_, nullptr)), field_(std::move(other.field_)) {}

GrammarMatcher& GrammarMatcher::operator=(GrammarMatcher other) noexcept {
  std::swap(handle_, other.handle_);
  std::swap(field_, other.field_);
  return *this;
}

GrammarMatcher::~GrammarMatcher() { bridge::tokenmill_matcher_free(handle_); }

void GrammarMatcher::fill_mask(std::span<uint32_t> mask) {
  check(!mask.empty(), "a mask has a bit for each token");
  follow(field_, bridge::tokenmill_matcher_fill_mask, handle_, mask.data(), mask.size());
}

bool GrammarMatcher::consume(TokenId token) {
  bool allowed = false;
  follow(field_, bridge::tokenmill_matcher_consume, handle_, token, &allowed);
  return allowed;
}

void GrammarMatcher::roll_back(size_t count) {
  follow(field_, bridge::tokenmill_matcher_roll_back, handle_, count);
}

std::vector<TokenId> GrammarMatcher::special_tokens() const {
  return bridge::to_ids(bridge::call(bridge::tokenmill_matcher_special_tokens, handle_));
}

class GrammarCompiler::State {
 public:
  State(const Tokenizer& tokenizer, int vocabulary_size, std::vector<TokenId> end_tokens)
      : tokenizer_(tokenizer),
        vocabulary_size_(vocabulary_size),
        end_tokens_(std::move(end_tokens)) {}
  ~State() { bridge::tokenmill_grammar_compiler_free(handle_); }

  const bridge::GrammarCompiler* handle() {
    const std::lock_guard lock(handle_mutex_);
    if (handle_ == nullptr) {
      bridge::call(bridge::tokenmill_grammar_compiler_new, tokenizer_.handle(), vocabulary_size_,
                   reinterpret_cast<const uint32_t*>(end_tokens_.data()), end_tokens_.size(),
                   &handle_);
    }
    return handle_;
  }

  Grammar recall(const GrammarSpec& spec) {
    const std::lock_guard lock(cache_mutex_);
    const auto found = std::ranges::find(cache_, spec, &Entry::first);
    if (found == cache_.end()) return nullptr;
    cache_.splice(cache_.begin(), cache_, found);
    return found->second;
  }

  void remember(const GrammarSpec& spec, const Grammar& grammar) {
    const std::lock_guard lock(cache_mutex_);
    // Requests that arrive together each compile their own.
    cache_.remove_if([&](const Entry& entry) { return entry.first == spec; });
    cache_.emplace_front(spec, grammar);
    if (cache_.size() > kCachedGrammars) cache_.pop_back();
  }

 private:
  using Entry = std::pair<GrammarSpec, Grammar>;

  const Tokenizer& tokenizer_;
  int vocabulary_size_;
  std::vector<TokenId> end_tokens_;
  std::mutex handle_mutex_;
  bridge::GrammarCompiler* handle_ = nullptr;
  std::mutex cache_mutex_;
  std::list<Entry> cache_;  // The last used first.
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int vocabulary_size,
                                 std::vector<TokenId> end_tokens, GrammarLimits limits)
    : state_(std::make_unique<State>(tokenizer, vocabulary_size, std::move(end_tokens))),
      limits_(limits) {}

GrammarCompiler::~GrammarCompiler() = default;

Grammar GrammarCompiler::compile(const GrammarSpec& spec) const {
  if (Grammar known = state_->recall(spec)) return known;
  if (bridge::tokenmill_grammar_overdue() >= kMostOverdue) {
    throw Busy("Too many constraints are still being compiled past --max-grammar-compile-time.");
  }
  bridge::Matcher* matcher = nullptr;
  try {
    bridge::call(bridge::tokenmill_grammar_compile, state_->handle(),
                 bridge::borrow(to_bridge(spec, limits_)), &matcher);
  } catch (const Error& error) {
    throw InvalidRequest(spec.field, "{}{}the {} cannot be enforced: {}", spec.field,
                         spec.field.empty() ? "" : ": ", names_of(spec.kind).in_messages,
                         error.what());
  }
  Grammar grammar = std::make_shared<GrammarMatcher>(GrammarMatcher(matcher, spec.field));
  state_->remember(spec, grammar);
  return grammar;
}

}  // namespace tokenmill
