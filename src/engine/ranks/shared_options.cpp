#include "engine/ranks/shared_options.h"

#include <fmt/format.h>

#include <array>
#include <span>

#include "backend/cpu/cpu_backend.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "engine/options/lookup.h"

namespace tokenmill {
namespace {

// These decide what a rank loads and computes.
constexpr auto kAgreed = std::to_array<std::string_view>(
    {"--tensor-parallel-size", "--pipeline-parallel-size", "--enable-expert-parallel",
     "--distributed-timeout-seconds", "--load-format", "--dtype", "--quantization",
     "--kv-cache-dtype", "--hf-overrides", "--runner", "--convert", "--max-model-len",
     "--max-num-seqs", "--max-num-batched-tokens", "--block-size"});
constexpr auto kPassedOn = std::to_array<std::string_view>(
    {"--seed", "--enforce-eager", "--weight-cache-bytes", "--log-level", "--log-format"});

std::optional<std::string> text_of(const Options& options, std::string_view flag) {
  const options::Option& option = *options::find_flag(flag).option;
  const std::optional<options::Value> value = option.field.load(options, option.type);
  return value ? std::optional(options::to_text(option.type, *value)) : std::nullopt;
}

std::vector<std::string> flags_with(const Options& options, std::vector<std::string_view> names) {
  names.insert(names.end(), kAgreed.begin(), kAgreed.end());
  names.insert(names.end(), kPassedOn.begin(), kPassedOn.end());
  std::vector<std::string> flags;
  for (const std::string_view name : names) {
    const std::string text = text_of(options, name).value_or("");
    if (options::find_flag(name).option->type.kind == options::Kind::boolean) {
      if (text == "true") flags.emplace_back(name);
    } else if (!text.empty()) {
      flags.push_back(fmt::format("{}={}", name, text));
    }
  }
  // Only rank 0 pools, but the others must not refuse the model for a pooling that was replaced.
  if (options.engine.pooler.type) flags.emplace_back(R"(--pooler-config={"pooling_type":"LAST"})");
  return flags;
}

std::string isa_of(const EngineOptions& options) {
  return options.isa.empty() ? supported_isas().front() : options.isa;
}

std::string fingerprint(const std::string& text) {
  return fmt::format("{:016x}", std::hash<std::string>()(text));
}

}  // namespace

std::vector<std::string> flags_for_child(const Options& options, const ModelConfig& model) {
  Options own = options;
  own.source.model = std::filesystem::absolute(model.folder);
  // Rank 0 reports for all.
  if (own.process.log_level == log::Level::info) own.process.log_level = log::Level::warning;
  return flags_with(own, {"--model", "--weight-cache-dir"});
}

std::vector<std::string> flags_for_host(const Options& options) {
  Options own = options;
  std::string& model = own.source.model;
  if (std::error_code error; std::filesystem::exists(model, error)) {
    model = std::filesystem::absolute(model);
  }
  return flags_with(own, {"--model", "--revision", "--download-dir", "--threads", "--master-addr",
                          "--master-port", "--ranks-per-host", "--distributed-join-timeout"});
}

std::map<std::string, std::string> environment_for_host(const Options& options) {
  return {{"TOKENMILL_DISTRIBUTED_SECRET", options.parallel.secret},
          {"TOKENMILL_ISA", isa_of(options.engine)},
          {"VLLM_ALLOW_LONG_MAX_MODEL_LEN", options.engine.allow_long_max_model_len ? "1" : "0"}};
}

parallel::Terms terms_of(const Options& options, const parallel::Layout& layout,
                         const ModelConfig& model) {
  const bool is_dummy = options.engine.load_format == EngineOptions::LoadFormat::dummy;
  parallel::Terms terms = {
      {"tokenmill's version", TOKENMILL_VERSION},
      {"the instruction set (TOKENMILL_ISA)", isa_of(options.engine)},
      {"the number of ranks on each host", fmt::to_string(fmt::join(layout.ranks_per_host, ","))},
      {"the fingerprint of the model's config", fingerprint(dump_json(*model.json))},
      {"the fingerprint of the model's weights",
       fingerprint(is_dummy ? std::to_string(options.engine.seed.value_or(0))
                            : open_checkpoint(model).content_stamp())}};
  for (const std::string_view flag : kAgreed) {
    if (const auto text = text_of(options, flag)) terms.emplace(flag, *text);
  }
  return terms;
}

}  // namespace tokenmill
