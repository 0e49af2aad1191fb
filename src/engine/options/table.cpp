#include "engine/options/table.h"

#include "engine/options/field.h"
#include "engine/options/groups.h"

namespace tokenmill::options {
namespace {

using namespace rows;

// clang-format off
Rows general() {
  using enum log::Level;
  return {
      works("--config", text(), {},
            "A YAML file of options, with flag names for keys. The command line wins over it."),
      works("--help -h", {.kind = Kind::text, .may_be_bare = true}, {},
            "Print the options, or with --help=WORD those whose name or group holds the word."),
      works("--log-level VLLM_LOGGING_LEVEL",
            one_of({{"debug", debug}, {"info", info}, {"warning", warning}, {"warn", warning},
                    {"error", error}, {"critical", critical}}),
            field(&ProcessOptions::log_level), "The least severe lines to log.", InVllm::none),
      works("--log-format TOKENMILL_LOG_FORMAT",
            one_of({{"text", log::Format::text}, {"json", log::Format::json}}),
            field(&ProcessOptions::log_format), "How the log's lines are written.", InVllm::none),
  };
}
// clang-format on

}  // namespace

const Table& table() {
  constexpr bool kWholeServer = true;
  static const Table groups = {
      {"General", general(), kWholeServer},
      {"Model", model()},
      {"Embeddings and scores", pooling()},
      {"Packed weights", weight_cache()},
      {"KV cache", cache()},
      {"Scheduling", scheduling()},
      {"CPU", cpu(), kWholeServer},
      {"Several processes and hosts", parallel()},
      {"Chat and sampling", generation()},
      {"Tools, reasoning and structured output", tools()},
      {"LoRA", adapters()},
      {"Images", images()},
      {"Limits on a request", limits()},
      {"HTTP server", http(), kWholeServer},
      {"TLS", tls(), kWholeServer},
      {"HTTP time-outs and shutdown", timeouts(), kWholeServer},
      {"Logging", logging()},
      {"Accepted, with no effect", without_meaning()},
      {"Not supported", not_supported()},
  };
  return groups;
}

std::vector<const Option*> all_options(const Table& known) {
  std::vector<const Option*> flat;
  for (const Group& group : known) {
    for (const Option& option : group.options) flat.push_back(&option);
  }
  return flat;
}

}  // namespace tokenmill::options
