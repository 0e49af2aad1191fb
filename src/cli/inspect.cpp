#include "cli/inspect.h"

#include "base/json.h"
#include "cli/arguments.h"
#include "cli/inspection.h"
#include "engine/kv_budget.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill inspect MODEL [OPTIONS]\n\n"
    "Says whether a model is supported and how much memory it needs, without fetching its "
    "weights.\n"
    "It takes the options of 'tokenmill serve' (see --help=all), such as --quantization,\n"
    "--kv-cache-dtype and --max-model-len.\n";

std::string with_commas(uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

const char* task_name(ModelTask task) {
  if (task == ModelTask::generate) return "generate";
  return task == ModelTask::embed ? "embed" : "classify";
}

void print_row(std::string_view label, const std::string& text) {
  fmt::print("{:<14}{}\n", label, text);
}

void print_model(const Inspection& found) {
  const ModelConfig& config = found.config;
  const Footprint& footprint = found.footprint;
  print_row("Architecture", config.architecture);
  print_row("Supported", found.weights_fault.empty()
                             ? "yes"
                             : "the architecture, but not these weights: " + found.weights_fault);
  print_row("Task",
            task_name(config.task) + std::string(config.image_processor ? ", with images" : ""));
  print_row("Shape",
            fmt::format("{} layers of width {}, {} query and {} KV heads, vocabulary of {}",
                        config.layers, config.hidden_width, config.query_heads, config.kv_heads,
                        with_commas(config.vocab_size)));
  print_row("Parameters", with_commas(footprint.parameters));
  if (config.experts > 0) {
    print_row("Active", fmt::format("{} for a token, with {} of {} experts",
                                    with_commas(footprint.active_parameters),
                                    config.experts_per_token, config.experts));
  }
  const std::string window =
      config.sliding_window ? ", with a sliding window of " + with_commas(*config.sliding_window)
                            : "";
  print_row("Context", with_commas(found.context) + " tokens" + window);
}

std::string describe_fit(const Inspection& found) {
  if (found.context_that_fits == 0) return "too little";
  if (found.context_that_fits == found.context) return "enough";
  return fmt::format("enough for a context of {} tokens", with_commas(found.context_that_fits));
}

void print_memory(const Inspection& found) {
  const Footprint& footprint = found.footprint;
  print_row("Weights", fmt::format("{} in {}", describe_bytes(footprint.memory.weights),
                                   footprint.format_name));
  for (const auto& [format, bytes] : found.alternatives) {
    print_row("", fmt::format("{} with --quantization {}", describe_bytes(bytes), name_of(format)));
  }
  print_row("Scratch", describe_bytes(footprint.memory.scratch));
  print_row("KV cache",
            found.kv_token_bytes == 0
                ? "none"
                : fmt::format("{} a token in {}, {} for one full context",
                              describe_bytes(found.kv_token_bytes), name_of(found.kv_format),
                              describe_bytes(found.kv_context_bytes)));
  print_row("This machine", fmt::format("{} of usable memory: {}",
                                        describe_bytes(found.usable_memory), describe_fit(found)));
}

Json to_json(const Inspection& found) {
  const ModelConfig& config = found.config;
  const Footprint& footprint = found.footprint;
  return {{"architecture", config.architecture},
          {"weights_fault", found.weights_fault.empty() ? Json() : Json(found.weights_fault)},
          {"task", task_name(config.task)},
          {"takes_images", config.image_processor != nullptr},
          {"parameters", footprint.parameters},
          {"active_parameters", footprint.active_parameters},
          {"max_model_len", found.context},
          {"weight_format", footprint.format_name},
          {"weight_bytes", footprint.memory.weights},
          {"scratch_bytes", footprint.memory.scratch},
          {"kv_format", name_of(found.kv_format)},
          {"kv_bytes_per_token", found.kv_token_bytes},
          {"kv_bytes_per_context", found.kv_context_bytes},
          {"usable_memory_bytes", found.usable_memory},
          {"max_model_len_that_fits", found.context_that_fits}};
}

}  // namespace

int inspect(std::span<const std::string> arguments) {
  using namespace options::rows;
  bool as_json = false;
  const options::Group own = {
      "Output", {works("--json", boolean(), options::variable(as_json), "Print JSON.")}};
  const auto options = read_flags(arguments, {.usage = kUsage,
                                              .own = {own},
                                              .inherited = options::table(),
                                              .resolve = &options::Settings::resolve});
  if (!options) return 0;
  const Inspection found = inspect_model(*options);
  log::flush();
  if (as_json) {
    fmt::print("{}\n", dump_json(to_json(found)));
  } else {
    print_model(found);
    print_memory(found);
  }
  return 0;
}

}  // namespace tokenmill
