#include "cli/triton/flags.h"

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/json.h"
#include "cli/arguments.h"
#include "cli/triton/rows.h"
#include "engine/options/command_line.h"

namespace tokenmill::triton {
namespace {

using Control = RepositorySettings::Control;

constexpr std::string_view kUsage =
    "Usage: tokenmill triton --model-repository DIR [OPTIONS]\n\n"
    "Serves a Triton model repository over HTTP, gRPC and the OpenAI API.\n"
    "It also takes the options of `serve`: see --help=all. Those for a model are defaults, over\n"
    "which its model.json wins. Names in capitals are environment variables.\n";

// In Triton these flags add up, where the last of ours would win.
std::vector<std::string> gather_repeats(std::span<const std::string> arguments) {
  std::vector<std::string> rest;
  std::map<std::string, std::vector<std::string>> lists;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const size_t equals = argument.find('=');
    std::string flag = argument.substr(0, equals);
    if (flag == "--model-store") flag = "--model-repository";
    const bool has_next = i + 1 < arguments.size() && !arguments[i + 1].starts_with("--");
    const bool adds_up = flag == "--model-repository" || flag == "--load-model";
    if (adds_up && (equals != argument.npos || has_next)) {
      lists[flag].push_back(equals == argument.npos ? arguments[++i] : argument.substr(equals + 1));
    } else {
      rest.push_back(argument);
    }
  }
  for (const auto& [flag, values] : lists) {
    rest.push_back(flag);
    rest.insert(rest.end(), values.begin(), values.end());
  }
  return rest;
}

options::Settings model_defaults(const options::Settings& given) {
  options::Settings defaults = given.shared_with(options::table());
  // Triton's backend reads no generation_config.json.
  if (!defaults.get("--generation-config")) defaults.set("generation-config", "vllm");
  // In its OpenAI front end, a parser alone turns tool calls on.
  if (const auto parser = defaults.get("--tool-call-parser")) {
    if (std::get<std::string>(*parser) == "llama3") defaults.set("tool-call-parser", "llama3_json");
    if (!defaults.get("--enable-auto-tool-choice")) defaults.set("enable-auto-tool-choice", true);
  }
  return defaults;
}

// The checks of `serve` apply, though they ask for a model.
Options server_options(options::Settings defaults, const Flags& flags) {
  defaults.set("model", "any");
  Options options = defaults.resolve().options;
  options.server.max_body_bytes = flags.max_input_bytes;
  options.server.shutdown_timeout = flags.exit_timeout;
  ProcessOptions& process = options.process;
  process.log_format = flags.log_format;
  if (flags.log_verbose > 0) process.log_level = log::Level::debug;
  if (flags.log_info == Switch::off) process.log_level = log::Level::warning;
  if (flags.log_warning == Switch::off) process.log_level = log::Level::error;
  return options;
}

GrpcSettings grpc_settings(const Flags& flags) {
  GrpcSettings settings{.channel_arguments = flags.grpc_arguments};
  const bool is_mutual = flags.grpc_mutual_tls == Switch::on;
  if (flags.grpc_tls == Switch::off && !is_mutual) {
    if (flags.grpc_certificate.empty()) return settings;
    throw Error("--grpc-server-cert needs --grpc-use-ssl=true");
  }
  const auto read = [](const char* flag, const std::string& file) {
    if (file.empty()) throw Error("TLS for gRPC needs {}", flag);
    std::string text = read_text_file(file);
    if (text.find("-----BEGIN") == text.npos) throw Error("{} {} is not a PEM file", flag, file);
    return text;
  };
  settings.certificate = read("--grpc-server-cert", flags.grpc_certificate);
  settings.private_key = read("--grpc-server-key", flags.grpc_key);
  if (is_mutual) settings.client_authorities = read("--grpc-root-cert", flags.grpc_authorities);
  return settings;
}

PortSettings port_settings(const Flags& flags, const ServerOptions& options) {
  const auto endpoint = [](const PortFlags& port, const std::string& usual_address,
                           Switch usually = Switch::on) -> std::optional<http::Endpoint> {
    if (port.is_allowed.value_or(usually) == Switch::off) return std::nullopt;
    return {{.host = port.address.empty() ? usual_address : port.address, .port = port.port}};
  };
  // Whoever keeps Triton's HTTP port private does not expect another beside it that is not.
  const std::string& http_address = flags.http.address.empty() ? options.host : flags.http.address;
  PortSettings ports{
      .http = endpoint(flags.http, options.host),
      .grpc = endpoint(flags.grpc, options.host),
      .metrics = endpoint(flags.metrics, http_address),
      .openai = endpoint(flags.openai, http_address, flags.http.is_allowed.value_or(Switch::on)),
      .options = options,
      .grpc_settings = grpc_settings(flags)};
  if (!ports.http && !ports.grpc && !ports.openai) {
    throw Error("no port is left for requests: set --allow-http, --allow-grpc or --allow-openai");
  }
  return ports;
}

RepositorySettings repository_settings(const Flags& flags) {
  RepositorySettings settings = flags.repository;
  if (settings.folders.empty()) throw Error("--model-repository is required");
  if (!settings.initial_models.empty() && settings.control != Control::explicit_calls) {
    throw Error("--load-model needs --model-control-mode=explicit");
  }
  settings.exits_on_error = flags.exit_on_error == Switch::on;
  settings.needs_every_model = flags.strict_readiness == Switch::on;
  return settings;
}

ServerSettings to_settings(const Flags& flags, const options::Settings& given) {
  const options::Settings defaults = model_defaults(given);
  const Options options = server_options(defaults, flags);
  return {.ports = port_settings(flags, options.server),
          .repository = repository_settings(flags),
          .loading = {.options = options,
                      .defaults = defaults,
                      .config_name = flags.config_name,
                      .tokenizer = flags.tokenizer,
                      .lora_separator = flags.lora_separator,
                      .default_max_tokens = flags.default_max_tokens,
                      .max_threads = flags.max_threads,
                      .models_may_change = flags.repository.control != Control::none}};
}

}  // namespace

std::optional<ServerSettings> read_server_settings(std::span<const std::string> arguments) {
  Flags flags;
  std::optional<ServerSettings> settings;
  const auto resolve = [&](const options::Settings& given) {
    options::Resolved resolved = given.apply();
    settings = to_settings(flags, given);
    resolved.options = settings->loading.options;
    return resolved;
  };
  const std::vector<std::string> gathered = gather_repeats(arguments);
  read_flags(
      options::help_topic(arguments) ? arguments : gathered,
      {.usage = kUsage, .own = own_rows(flags), .inherited = inherited_rows(), .resolve = resolve});
  return settings;
}

}  // namespace tokenmill::triton
