#include "engine/options/compound_values.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/strings.h"
#include "engine/options/object_reader.h"

namespace tokenmill::options {
namespace {

using LoraModule = FrontendOptions::LoraModule;

constexpr std::string_view kLimitFlag = "--limit-mm-per-prompt";

LoraModule parse_lora_module(std::string_view item) {
  LoraModule module;
  if (trim(item).starts_with('{')) {
    ObjectReader reader("--lora-modules", item);
    reader.read("name", {Kind::text}, module.name);
    reader.read("path", {Kind::text}, module.path);
    reader.read("base_model_name", {Kind::text}, module.base_model_name);
    reader.refuse_unread_keys();
  } else if (const size_t equals = item.find('='); equals != std::string_view::npos) {
    module.name = item.substr(0, equals);
    module.path = item.substr(equals + 1);
  }
  if (!module.name.empty() && !module.path.empty()) return module;
  throw Error("--lora-modules takes name=path, or a JSON object with name and path, not '{:.80}'",
              item);
}

std::string pairs_as_object(std::string_view pairs) {
  Json object = Json::object();
  for (const std::string_view pair : split(pairs, ',')) {
    const std::vector<std::string_view> sides = split(pair, '=');
    if (sides.size() != 2) {
      throw Error(R"({} must be like '{{"image": 2}}' or image=2, not '{:.80}')", kLimitFlag,
                  pairs);
    }
    object[std::string(trim(sides[0]))] = sides[1];
  }
  return dump_json(object);
}

}  // namespace

EngineOptions::Pooler parse_pooler_config(std::string_view object) {
  using enum EngineOptions::Pooler::Type;
  EngineOptions::Pooler pooler;
  ObjectReader reader("--pooler-config", object);
  const ValueType types{.kind = Kind::choice,
                        .choices = {{"LAST", last}, {"CLS", cls}, {"MEAN", mean}, {"ALL", all}}};
  reader.read("pooling_type", types, pooler.type);
  reader.read("normalize", {Kind::boolean}, pooler.normalize);
  for (const char* spelling : {"softmax", "activation", "use_activation"}) {
    reader.read(spelling, {Kind::boolean}, pooler.activation);
  }
  reader.read("dimensions", {Kind::integer, 1}, pooler.dimensions);
  reader.refuse_unread_keys();
  return pooler;
}

void read_structured_outputs_config(std::string_view object, FrontendOptions& options) {
  ObjectReader reader("--structured-outputs-config", object);
  reader.read("disable_any_whitespace", {Kind::boolean}, options.disable_any_whitespace);
  reader.read("disable_additional_properties", {Kind::boolean},
              options.disable_additional_properties);
  reader.read("reasoning_parser", {Kind::text}, options.reasoning_parser);
  reader.skip("backend");
  reader.skip("disable_fallback");
  reader.refuse_unread_keys();
}

std::vector<LoraModule> parse_lora_modules(const std::vector<std::string>& items) {
  std::vector<LoraModule> modules;
  for (const std::string& item : items) {
    if (item.empty() || item == "None") continue;
    LoraModule module = parse_lora_module(item);
    if (std::ranges::count(modules, module.name, &LoraModule::name) > 0) {
      throw Error("--lora-modules names '{}' twice", module.name);
    }
    modules.push_back(std::move(module));
  }
  return modules;
}

void read_image_limit(std::string_view limits, int& images) {
  const bool is_json = trim(limits).starts_with('{');
  ObjectReader reader(kLimitFlag, is_json ? std::string(limits) : pairs_as_object(limits));
  std::string limit;
  if (reader.read("image", {Kind::json}, limit)) {
    // Newer releases also take {"count": 2}, with sizes that only serve their memory profiling.
    const std::string name = fmt::format("{}.image", kLimitFlag);
    const std::string object = limit.starts_with('{') ? limit : dump_json({{"count", limit}});
    ObjectReader(name, object).read("count", {Kind::integer}, images);
  }
  reader.skip("video");
  reader.skip("audio");
  reader.refuse_unread_keys();
}

}  // namespace tokenmill::options
