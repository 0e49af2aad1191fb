#include "checkpoint/gguf/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "checkpoint/gguf/architectures.h"
#include "checkpoint/gguf/parts.h"
#include "checkpoint/gguf/tensor_types.h"
#include "checkpoint/gguf/vocabulary.h"

namespace tokenmill::gguf {
namespace {

constexpr int kNoPooling = 0;
constexpr int kLastTokenPooling = 3;

class ConfigWriter {
 public:
  explicit ConfigWriter(const Parts& parts)
      : parts_(parts),
        settings_(parts.header().settings()),
        architecture_(architecture_of(parts.header())) {}

  Json write() && {
    write_stack();
    write_heads();
    write_rotary();
    if (find<int>("expert_count").value_or(0) > 0) write_experts();
    if (architecture_.is_gemma) write_gemma();
    config_["architectures"] = Json::array({class_name()});
    return std::move(config_);
  }

 private:
  std::string key(std::string_view name) const {
    return fmt::format("{}.{}", architecture_.name, name);
  }

  template <class T>
  std::optional<T> find(std::string_view name) const {
    return settings_.find<T>(key(name));
  }

  int count(std::string_view name, std::optional<int> fallback = {}) const {
    if (!parts_.header().numbers(key(name)).empty()) {
      settings_.reject(key(name), "differs from layer to layer, which is not supported");
    }
    return settings_.positive<int>(key(name), fallback);
  }

  void copy_if_set(std::string_view name, Json& object, const char* to) const {
    if (find<double>(name).value_or(0) != 0) object[to] = settings_.positive<double>(key(name));
  }

  bool has(const std::string& tensor) const { return parts_.tensors().contains(tensor); }
  const std::vector<uint64_t>& shape(const std::string& tensor) const {
    return parts_.find(tensor).tensor.shape;
  }

  void write_stack() {
    config_["vocab_size"] = shape("token_embd.weight").front();
    config_["hidden_size"] = count("embedding_length");
    config_["intermediate_size"] = count("feed_forward_length");
    config_["num_hidden_layers"] = count("block_count");
    config_["max_position_embeddings"] = count("context_length");
    config_["rms_norm_eps"] = settings_.positive<double>(key("attention.layer_norm_rms_epsilon"));
    config_["tie_word_embeddings"] = !has("output.weight");
    config_["mlp_bias"] = has("blk.0.ffn_up.bias");
    config_["is_causal"] = find<bool>("attention.causal").value_or(true);
  }

  void write_heads() {
    const int heads = count("attention.head_count");
    const int width = count("attention.key_length", count("embedding_length") / heads);
    for (const char* name : {"attention.value_length", "rope.dimension_count"}) {
      if (count(name, width) == width) continue;
      settings_.reject_value(key(name), fmt::format("{}, the width of a head", width));
    }
    config_["num_attention_heads"] = heads;
    config_["num_key_value_heads"] = count("attention.head_count_kv", heads);
    config_["head_dim"] = width;
    config_["attention_bias"] = has("blk.0.attn_output.bias");
    config_["qkv_bias"] = has("blk.0.attn_q.bias");
  }

  void write_rotary() {
    config_["rope_theta"] = settings_.positive<double>(key("rope.freq_base"), 10'000);
    Json scaling = {{"rope_type", find<std::string>("rope.scaling.type").value_or("linear")}};
    copy_if_set("rope.scale_linear", scaling, "factor");
    copy_if_set("rope.scaling.factor", scaling, "factor");
    const bool scales = scaling["rope_type"] != "none" && scaling.value("factor", 1.0) != 1;
    if (scaling["rope_type"] == "yarn") {
      scaling["original_max_position_embeddings"] =
          count("rope.scaling.original_context_length", count("context_length"));
      copy_if_set("rope.scaling.yarn_beta_fast", scaling, "beta_fast");
      copy_if_set("rope.scaling.yarn_beta_slow", scaling, "beta_slow");
      copy_if_set("rope.scaling.yarn_attn_factor", scaling, "attn_factor");
      copy_if_set("rope.scaling.attn_factor", scaling, "attn_factor");
    } else if (scaling["rope_type"] != "linear" && scaling["rope_type"] != "none") {
      settings_.reject_value(key("rope.scaling.type"), "none, linear or yarn");
    }
    if (scales) config_["rope_scaling"] = scaling;
    if (!has(kRotaryDivisors)) return;
    if (scales) settings_.reject(key("rope.scaling.factor"), "is not supported with rope_freqs");
    // This is how Llama 3's scaling is stored. LongRoPE is the type with a divisor for each pair.
    const Json divisors = rotary_divisors();
    config_["rope_scaling"] = {{"rope_type", "longrope"},
                               {"short_factor", divisors},
                               {"long_factor", divisors},
                               {"attention_factor", 1}};
  }

  std::vector<float> rotary_divisors() const {
    const auto& [file, tensor] = parts_.find(kRotaryDivisors);
    const std::span<const std::byte> data = data_of(file.header(), tensor, file.bytes());
    const uint64_t pairs = config_["head_dim"].get<uint64_t>() / 2;
    const std::optional<FloatType> type = find_type(tensor.type)->float_type;
    if (type && tensor.shape == std::vector{pairs}) {
      std::vector<float> divisors(pairs);
      decode_floats(*type, data.data(), divisors);
      const auto is_usable = [](float value) { return value > 0 && std::isfinite(value); };
      if (std::ranges::all_of(divisors, is_usable)) return divisors;
    }
    reject(file.header(), tensor, fmt::format("must hold {} positive numbers", pairs));
  }

  // Older files do not state the widths.
  void write_experts() {
    config_["num_experts"] = count("expert_count");
    config_["num_experts_per_tok"] = count("expert_used_count");
    config_["norm_topk_prob"] = architecture_.renormalizes_experts;
    for (const auto& [tensor, to] :
         {std::pair{"blk.0.ffn_down_exps.weight", "moe_intermediate_size"},
          {"blk.0.ffn_down_shexp.weight", "shared_expert_intermediate_size"}}) {
      if (has(tensor)) config_[to] = shape(tensor).back();
    }
  }

  void write_gemma() {
    const bool is_second = architecture_.name == "gemma2";
    // The file does not hold this. Only the 27B models, known by their depth, differ.
    const bool is_27b = count("block_count") == (is_second ? 46 : 62);
    config_["query_pre_attn_scalar"] =
        is_27b ? count("embedding_length") / count("attention.head_count")
               : config_["head_dim"].get<int>();
    copy_if_set("attn_logit_softcapping", config_, "attn_logit_softcapping");
    copy_if_set("final_logit_softcapping", config_, "final_logit_softcapping");
    copy_if_set("rope.freq_base_swa", config_, "rope_local_base_freq");
    copy_if_set("attention.sliding_window", config_, "sliding_window");
    copy_if_set("attention.sliding_window_pattern", config_, "sliding_window_pattern");
    if (!config_.contains("sliding_window")) config_["sliding_window_pattern"] = 1;
    for (const double slides : parts_.header().numbers(key("attention.sliding_window_pattern"))) {
      config_["layer_types"].push_back(slides != 0 ? "sliding_attention" : "full_attention");
    }
  }

  std::string class_name() const {
    std::string stem(architecture_.stem);
    // Some models that are stored as llama have experts, or Qwen2's biases.
    if (stem == "Llama" && config_.contains("num_experts")) stem = "Mixtral";
    if (stem == "Llama" && has("blk.0.attn_q.bias") && !has("blk.0.attn_output.bias")) {
      stem = "Qwen2";
    }
    const int pooling = find<int>("pooling_type").value_or(kNoPooling);
    if (pooling == kNoPooling) return stem + "ForCausalLM";
    if (pooling == kLastTokenPooling && !architecture_.is_gemma) return stem + "Model";
    settings_.reject(key("pooling_type"), fmt::format("{} is not supported", pooling));
  }

  const Parts& parts_;
  const Config& settings_;
  const Architecture& architecture_;
  Json config_ = Json::object();
};

}  // namespace

Json read_config(const std::filesystem::path& path) { return ConfigWriter(Parts(path)).write(); }

void check_model(const std::filesystem::path& path) {
  const Parts parts(path);
  ConfigWriter(parts).write();
  for (const File& file : parts.files()) check_layout(file.header(), file.bytes());
}

Json read_generation_config(const std::filesystem::path& path) {
  const File file(path);
  Json config = {{"eos_token_id", end_tokens(file.header())}};
  for (const auto& [name, to] : {std::pair{"temp", "temperature"},
                                 {"top_p", "top_p"},
                                 {"min_p", "min_p"},
                                 {"penalty_repeat", "repetition_penalty"}}) {
    const std::string key = fmt::format("general.sampling.{}", name);
    if (const auto value = file.header().settings().find<double>(key)) config[to] = *value;
  }
  if (const auto top_k = file.header().settings().find<int>("general.sampling.top_k")) {
    config["top_k"] = *top_k;
  }
  return config;
}

}  // namespace tokenmill::gguf
