#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include <grpc/support/log.h>

#include "model_config.pb.h"
#include "server/triton/grpc/server.h"

namespace tokenmill::triton {
namespace {

namespace protobuf = google::protobuf;

void (*write_log)(const std::string& message) = nullptr;

class FirstError final : public protobuf::io::ErrorCollector {
 public:
  explicit FirstError(ParsedConfig& result) : result_(result) {}

  void AddError(int line, int /*column*/, const std::string& message) override {
    if (!result_.error.empty()) return;
    result_.error = message;
    result_.error_line = line + 1;
  }

 private:
  ParsedConfig& result_;
};

std::string to_json(const inference::ModelConfig& config) {
  protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  return protobuf::util::MessageToJsonString(config, &json, options).ok() ? json : "";
}

class Module final : public GrpcModule {
 public:
  void set_log(void (*write)(const std::string& message)) override {
    write_log = write;
    gpr_set_log_function([](gpr_log_func_args* entry) { write_log(entry->message); });
    // All that protobuf logs is about a message that its sender is told of.
    protobuf::SetLogHandler(nullptr);
  }

  ParsedConfig parse_config_text(const std::string& text) const override {
    ParsedConfig result;
    FirstError errors(result);
    protobuf::TextFormat::ParseInfoTree places;
    protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&errors);
    parser.WriteLocationsTo(&places);
    inference::ModelConfig config;
    parser.ParseFromString(text, &config);
    result.json = to_json(config);
    if (result.json.empty()) errors.AddError(0, 0, "A string is not UTF-8.");
    const protobuf::Descriptor& fields = *inference::ModelConfig::descriptor();
    for (int i = 0; i < fields.field_count(); ++i) {
      const protobuf::FieldDescriptor* field = fields.field(i);
      const int line = places.GetLocation(field, field->is_repeated() ? 0 : -1).line;
      if (line >= 0) result.lines[field->name()] = line + 1;
    }
    return result;
  }

  ParsedConfig parse_config_json(const std::string& json) const override {
    inference::ModelConfig config;
    const auto status = protobuf::util::JsonStringToMessage(json, &config);
    if (!status.ok()) return {.error = status.ToString()};
    return {.json = to_json(config)};
  }

  std::unique_ptr<GrpcServer> serve(const GrpcSettings& settings, Service& service) override {
    return start_grpc_server(settings, service);
  }
};

}  // namespace
}  // namespace tokenmill::triton

extern "C" [[gnu::visibility("default")]] tokenmill::triton::GrpcModule* tokenmill_grpc_module() {
  static tokenmill::triton::Module module;
  return &module;
}
