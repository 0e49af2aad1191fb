#include "engine/options/speculative_config.h"

#include "engine/options/lookup.h"
#include "engine/options/object_reader.h"

namespace tokenmill::options {
namespace {

using Speculation = EngineOptions::Speculation;
using enum Speculation::Method;

constexpr std::string_view kFlag = "--speculative-config";
constexpr int kMostDraftTokens = 255;
constexpr int kLongestLookup = 32;

void read_method(ObjectReader& reader, Speculation& speculation) {
  const ValueType methods{.kind = Kind::choice,
                          .choices = {{"ngram", ngram}, {"draft_model", draft_model}}};
  const bool is_named = reader.read("method", methods, speculation.method);
  reader.read("model", {Kind::text}, speculation.model);
  // vLLM also takes the method in place of a model.
  if (speculation.model == "ngram" || speculation.model == "[ngram]") speculation.model.clear();

  const auto implied = speculation.model.empty() ? ngram : draft_model;
  if (is_named && speculation.method != implied) {
    throw Error("{}: the method {}", kFlag,
                implied == ngram ? "draft_model needs a model" : "ngram takes no model");
  }
  speculation.method = implied;
}

void read_lookup(ObjectReader& reader, Speculation& speculation) {
  const ValueType length{Kind::integer, 1, kLongestLookup};
  int& least = speculation.prompt_lookup_min;
  int& most = speculation.prompt_lookup_max;
  const bool has_least = reader.read("prompt_lookup_min", length, least);
  const bool has_most = reader.read("prompt_lookup_max", length, most);
  if (has_least && !has_most) most = least;
  if (has_most && !has_least) least = most;
  if (least > most) {
    throw Error("{}: prompt_lookup_min ({}) must be at most prompt_lookup_max ({})", kFlag, least,
                most);
  }
}

}  // namespace

Speculation parse_speculative_config(std::string_view object) {
  Speculation speculation;
  if (object == "{}") return speculation;
  ObjectReader reader(kFlag, object);
  read_method(reader, speculation);
  read_lookup(reader, speculation);
  reader.read("num_speculative_tokens", {Kind::integer, 0, kMostDraftTokens},
              speculation.num_speculative_tokens);
  reader.read("adaptive", {Kind::boolean}, speculation.adaptive);
  reader.read("disable_by_batch_size", {Kind::integer, 1}, speculation.disable_by_batch_size);
  reader.read("max_model_len", {Kind::size, 1}, speculation.max_model_len);
  reader.read("revision", {Kind::text}, speculation.revision);
  reader.read("quantization", find_flag("--quantization").option->type, speculation.quantization);
  int processes = 1;
  reader.read("draft_tensor_parallel_size", {Kind::integer, 1, 1}, processes);
  reader.refuse_unread_keys();
  if (speculation.num_speculative_tokens == 0) speculation.method = none;
  return speculation;
}

}  // namespace tokenmill::options
