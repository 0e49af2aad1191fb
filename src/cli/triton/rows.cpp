#include "cli/triton/rows.h"

#include <algorithm>

#include "base/strings.h"
#include "cli/arguments.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill::triton {
namespace {

using namespace options;
using namespace options::rows;

// The flags of `serve` that describe one model or one port, or that mean something else here.
constexpr std::string_view kNotInherited =
    "--model --tokenizer --served-model-name --lora-modules --host --port --uds --uds-mode "
    "--api-key --max-body-bytes --shutdown-timeout --log-format VLLM_QAIC_NUM_CORES";

ValueType on_or_off() {
  using enum Switch;
  return one_of({{"true", on}, {"false", off}, {"1", on}, {"0", off}, {"on", on}, {"off", off}});
}

ValueType port() { return {.kind = Kind::integer, .most = 65535, .may_be_unset = false}; }

// clang-format off

Rows repository(Flags& flags) {
  using enum RepositorySettings::Control;
  RepositorySettings& settings = flags.repository;
  return {
      works("--model-repository --model-store", words(), variable(settings.folders),
            "The folder that holds a folder for each model. It may be repeated."),
      works("--model-control-mode",
            one_of({{"none", none}, {"poll", poll}, {"explicit", explicit_calls}}),
            variable(settings.control),
            "Load every model once, follow the changes to the folders, or wait for calls."),
      works("--load-model", words(), variable(settings.initial_models),
            "In explicit mode, a model to load at the start, or * for all. It may be repeated."),
      works("--repository-poll-secs", seconds(0.01), variable(settings.poll_interval),
            "In poll mode, the seconds between two looks."),
      works("--model-config-name", text(), variable(flags.config_name),
            "Read configs/NAME.pbtxt, where a model has it, instead of config.pbtxt."),
      works("--exit-on-error", on_or_off(), variable(flags.exit_on_error),
            "Whether a model that fails to load at the start ends the server."),
      works("--strict-readiness", on_or_off(), variable(flags.strict_readiness),
            "Whether such a model keeps the server from being ready."),
      works("VLLM_QAIC_NUM_CORES", integer(1), variable(flags.max_threads),
            "The most compute threads, which all models share."),
      refused("--model", text(), "naming a model here, and not through --model-repository,"),
  };
}

Rows ports(Flags& flags) {
  Rows rows = {
      works("--http-port --kserve-http-port", port(), variable(flags.http.port), "The port of the /v2 routes."),
      works("--grpc-port --kserve-grpc-port", port(), variable(flags.grpc.port), "The port of gRPC."),
      works("--metrics-port", port(), variable(flags.metrics.port), "The port of /metrics."),
      works("--openai-port", port(), variable(flags.openai.port), "The port of the OpenAI API."),
      works("--http-address", text(), variable(flags.http.address),
            "Where the /v2 routes listen; by default --host."),
      works("--grpc-address", text(), variable(flags.grpc.address),
            "Where gRPC listens; by default --host."),
      works("--metrics-address", text(), variable(flags.metrics.address),
            "Where /metrics listens; by default with the /v2 routes."),
      works("--openai-address", text(), variable(flags.openai.address),
            "Where the OpenAI API listens; by default with the /v2 routes."),
      works("--allow-http", on_or_off(), variable(flags.http.is_allowed), "Whether to open that port."),
      works("--allow-grpc", on_or_off(), variable(flags.grpc.is_allowed), "Whether to open that port."),
      works("--allow-metrics", on_or_off(), variable(flags.metrics.is_allowed), "Whether to open that port."),
      works("--allow-openai", on_or_off(), variable(flags.openai.is_allowed),
            "Whether to open the OpenAI port; by default as --allow-http says."),
      works("--http-max-input-size --max-body-bytes", size(1, kNoLimit), variable(flags.max_input_bytes),
            "The largest request, on any port."),
      works("--exit-timeout-secs --shutdown-timeout", seconds(0), variable(flags.exit_timeout),
            "Seconds that running requests get to finish after SIGTERM or SIGINT."),
  };
  const Rows common = borrowed({"--host", "--api-key"});
  rows.insert(rows.begin(), common.begin(), common.end());
  return rows;
}

Rows openai(Flags& flags) {
  return {
      works("--tokenizer", text(), variable(flags.tokenizer),
            "The folder or name of a tokenizer whose chat template replaces the models' own."),
      works("--lora-separator", text(), variable(flags.lora_separator),
            "Serve each adapter as the model's name, this text and its own name."),
      works("--default-max-tokens", integer(1), variable(flags.default_max_tokens),
            "For a request without max_tokens; by default 16, and no limit in a chat."),
      refused("--backend", text(), "any other backend", {"vllm"}),
  };
}

Rows grpc(Flags& flags) {
  const auto argument = [&flags](std::string_view flag, const char* name, bool is_switch = false) {
    const auto store = [&flags, name](Options&, const ValueType& type, const Value& value) {
      const auto* word = std::get_if<std::string>(&value);
      flags.grpc_arguments[name] = word ? type.find_choice(*word)->code : static_cast<int>(std::get<int64_t>(value));
    };
    return works(flag, is_switch ? on_or_off() : integer(), {store},
                 "The arguments of gRPC's channel that have these names. Times are in milliseconds.");
  };
  return {
      works("--grpc-use-ssl", on_or_off(), variable(flags.grpc_tls),
            "Serve gRPC over TLS. For HTTPS, see --help=tls."),
      works("--grpc-use-ssl-mutual", on_or_off(), variable(flags.grpc_mutual_tls),
            "The same, and clients need a certificate."),
      works("--grpc-server-cert", text(), variable(flags.grpc_certificate), "The server's certificate."),
      works("--grpc-server-key", text(), variable(flags.grpc_key), "Its private key."),
      works("--grpc-root-cert", text(), variable(flags.grpc_authorities),
            "The authorities that may sign clients' certificates."),
      argument("--grpc-keepalive-time", "grpc.keepalive_time_ms"),
      argument("--grpc-keepalive-timeout", "grpc.keepalive_timeout_ms"),
      argument("--grpc-keepalive-permit-without-calls", "grpc.keepalive_permit_without_calls", true),
      argument("--grpc-http2-max-pings-without-data", "grpc.http2.max_pings_without_data"),
      argument("--grpc-http2-min-recv-ping-interval-without-data", "grpc.http2.min_ping_interval_without_data_ms"),
      argument("--grpc-http2-max-ping-strikes", "grpc.http2.max_ping_strikes"),
      argument("--grpc-max-connection-age", "grpc.max_connection_age_ms"),
      argument("--grpc-max-connection-age-grace", "grpc.max_connection_age_grace_ms"),
  };
}

Rows logging(Flags& flags) {
  using Format = log::Format;
  return {
      works("--log-verbose --tritonserver-log-verbose-level",
            {.kind = Kind::integer, .choices = {{"true", 1}, {"false", 0}}},
            variable(flags.log_verbose), "Above 0, log at level debug."),
      works("--log-info", on_or_off(), variable(flags.log_info), "Whether to log lines of that level."),
      works("--log-warning", on_or_off(), variable(flags.log_warning), "Whether to log lines of that level."),
      works("--log-format TOKENMILL_LOG_FORMAT",
            one_of({{"text", Format::text}, {"json", Format::json}, {"default", Format::text},
                    {"ISO8601", Format::text}}),
            variable(flags.log_format), "How the log's lines are written."),
  };
}

// One row for each flag, so that the log names the one that was given.
void add_each(Rows& rows, std::string_view flags, const Option& pattern) {
  for (const std::string_view flag : split(flags, ' ')) rows.emplace_back(pattern).names = flag;
}

Rows without_effect() {
  Rows rows;
  const auto ignore = [&rows](std::string_view flags, std::string_view why) {
    add_each(rows, flags, ignored("", text(), why));
  };
  ignore("--allow-gpu-metrics --pinned-memory-pool-byte-size --cuda-memory-pool-byte-size "
         "--cuda-virtual-address-size --min-supported-compute-capability --model-load-gpu-limit "
         "--enable-peer-access --host-policy", "the models run on the CPU");
  ignore("--backend-directory --backend-config --repoagent-directory --cache-directory "
         "--cache-config --response-cache-byte-size", "there are no plugins");
  ignore("--http-thread-count --grpc-infer-thread-count --grpc-infer-allocation-pool-size "
         "--grpc-max-response-pool-size --grpc-infer-response-compression-level "
         "--buffer-manager-thread-count --model-load-thread-count --model-load-retry-count "
         "--rate-limit --rate-limit-resource --max-tool-call-parse-bytes",
         "the server tunes itself");
  ignore("--id --allow-cpu-metrics --metrics-interval-ms --metrics-config",
         "what is reported is fixed");
  ignore("--sagemaker-port --sagemaker-safe-port-range --sagemaker-thread-count --vertex-ai-port "
         "--vertex-ai-thread-count --vertex-ai-default-model", "that endpoint is never open");
  ignore("--log-error --log-file", "the log goes to standard error, and always has the errors");
  constexpr std::string_view kCompleted = "a model's config is always completed";
  ignore("--strict-model-config", kCompleted);
  rows.push_back(ignored("--disable-auto-complete-config", boolean(), kCompleted));
  return rows;
}

Rows not_supported() {
  Rows rows;
  const auto refuse_on = [&rows](std::string_view flags, std::string_view feature) {
    add_each(rows, flags, refused("", on_or_off(), feature, {"false", "0", "off"}));
  };
  add_each(rows, "--http-restricted-api --grpc-restricted-protocol --openai-restricted-api",
           refused("", {.kind = Kind::words, .secret = true},
                   "a key for some calls only (--api-key guards all)"));
  add_each(rows, "--http-header-forward-pattern --grpc-header-forward-pattern",
           refused("", text(), "passing headers to a model"));
  add_each(rows, "--trace-config --trace-file --trace-level --trace-rate --trace-count "
                 "--trace-log-frequency",
           refused("", text(), "tracing"));
  refuse_on("--allow-sagemaker --allow-vertex-ai", "that platform's endpoint");
  refuse_on("--reuse-http-port --reuse-grpc-port", "sharing a port");
  refuse_on("--model-namespacing", "one name for two models");
  refuse_on("--allow-client-shm", "shared memory");
  return rows;
}

// clang-format on

}  // namespace

Table own_rows(Flags& flags) {
  return {{"Repository", repository(flags)},
          {"Ports", ports(flags)},
          {"OpenAI port", openai(flags)},
          {"gRPC", grpc(flags)},
          {"Log", logging(flags)},
          {"Triton's, with no effect", without_effect()},
          {"Triton's, not supported", not_supported()}};
}

Table inherited_rows() {
  Table inherited = table();
  for (Group& group : inherited) {
    std::erase_if(group.options, [](const Option& option) {
      return std::ranges::count(split(kNotInherited, ' '), option.name()) > 0;
    });
  }
  return inherited;
}

}  // namespace tokenmill::triton
