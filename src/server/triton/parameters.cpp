#include "server/triton/parameters.h"

#include <algorithm>
#include <vector>

#include "base/json.h"
#include "base/strings.h"
#include "engine/options/suggestion.h"
#include "frontend/json_fields.h"

namespace tokenmill::triton {
namespace {

constexpr std::string_view kPlain =
    "n best_of use_beam_search length_penalty presence_penalty frequency_penalty "
    "repetition_penalty temperature top_p top_k min_p seed stop ignore_eos max_tokens min_tokens "
    "logprobs prompt_logprobs skip_special_tokens include_stop_str_in_output add_special_tokens "
    "truncate_prompt_tokens cache_salt priority lora_name logits_processors "
    "spaces_between_special_tokens";

// A parameter of gRPC is one scalar, so these may come inside a string.
constexpr std::string_view kStructured =
    "stop_token_ids allowed_token_ids bad_words logit_bias structured_outputs guided_decoding";

// What clients say to Triton itself.
constexpr std::string_view kReserved =
    "sequence_id sequence_start sequence_end timeout headers binary_data_output";

bool is_among(std::string_view name, std::string_view names) {
  return std::ranges::count(split(names, ' '), name) > 0;
}

Json parse_named(std::string_view text, const std::string& name, int max_depth) {
  try {
    return parse_json(text, max_depth);
  } catch (const Error& error) {
    throw InvalidRequest(name, "Cannot read '{}': {}", name, error.what());
  }
}

[[noreturn]] void refuse_unknown(const std::string& name) {
  std::vector<std::string_view> known = split(kPlain, ' ');
  for (const std::string_view other : split(kStructured, ' ')) known.push_back(other);
  const std::string shown = fmt::format("{:.100}", name);
  throw InvalidRequest(shown, "There is no sampling parameter '{}'{}", shown,
                       options::suggestion(shown, known));
}

}  // namespace

Json read_sampling_parameters(std::string_view text, int max_depth) {
  Json given = parse_named(text, "sampling_parameters", max_depth);
  if (!given.is_object()) Field(&given, "sampling_parameters").refuse("a JSON object");
  Json body = Json::object();
  for (auto& [name, value] : given.get_ref<Json::object_t&>()) {
    if (is_among(name, kPlain)) {
      body[name] = std::move(value);
    } else if (is_among(name, kStructured)) {
      const auto* json = value.get_ptr<const std::string*>();
      body[name == "guided_decoding" ? "structured_outputs" : name] =
          json == nullptr ? std::move(value) : parse_named(*json, name, max_depth);
    } else if (name == "detokenize") {
      const Field detokenize(&value, name);
      if (!detokenize.value_or(true)) detokenize.refuse("true");
    } else if (!is_among(name, kReserved) && !name.starts_with("triton_")) {
      refuse_unknown(name);
    }
  }
  return body;
}

}  // namespace tokenmill::triton
