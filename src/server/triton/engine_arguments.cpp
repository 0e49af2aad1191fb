#include "server/triton/engine_arguments.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "server/triton/relaxed_json.h"

namespace tokenmill::triton {
namespace {

namespace fs = std::filesystem;

std::vector<JsonMember> read_members(const fs::path& file) {
  return parse_relaxed_object(read_text_file(file), file.string());
}

// As in Triton, a relative path starts from the working directory. Failing that, it starts here.
std::string locate(const std::string& path, const fs::path& folder) {
  std::error_code unreadable;
  const bool is_beside =
      !path.empty() && !fs::exists(path, unreadable) && fs::exists(folder / path, unreadable);
  return is_beside ? (folder / path).lexically_normal().string() : path;
}

// A key such as api_key must not seem to work.
bool is_for_whole_server(const options::Option& option) {
  const auto holds_it = [&](const options::Group& group) {
    return group.is_for_whole_server &&
           std::ranges::count(group.options, option.names, &options::Option::names) > 0;
  };
  return std::ranges::any_of(options::table(), holds_it);
}

void read_member(options::Settings& settings, const JsonMember& member, const fs::path& folder) {
  const options::Flag flag = settings.find("--" + member.key);
  const options::Option& option = *flag.option;
  if (is_for_whole_server(option)) {
    throw Error("{} is for the whole server, so it goes on the command line", option.name());
  }
  Json value = parse_json(member.value);
  if (value.is_string() && (option.name() == "--model" || option.name() == "--tokenizer" ||
                            option.name() == "--chat-template")) {
    value = locate(value, folder);
  }
  settings.set(flag, value);
  const bool is_quotable = value.is_string() && !option.type.secret;
  settings.note_origin(option, {std::string(option.name()),
                                is_quotable ? value.get<std::string>() : "", member.place});
}

void add_adapters(options::Resolved& resolved, const fs::path& folder) {
  const fs::path file = folder / "multi_lora.json";
  auto& modules = resolved.options.frontend.lora_modules;
  if (!fs::exists(file)) {
    if (!modules.empty() || resolved.options.frontend.allow_runtime_lora_updating) return;
    const options::Origin* origin = options::find_origin("--enable-lora", resolved.origins);
    throw Error(R"({} needs {}, which holds {{"NAME": "PATH"}})",
                origin ? origin->place : "--enable-lora", file.string());
  }
  for (const JsonMember& member : read_members(file)) {
    const Json path = parse_json(member.value);
    if (!path.is_string()) throw Error("{}: it must be the path of an adapter", member.place);
    modules.push_back({.name = member.key, .path = locate(path, folder)});
    resolved.origins.push_back({member.key + "'", modules.back().path, member.place});
  }
}

}  // namespace

options::Resolved read_engine_arguments(const fs::path& folder, const options::Settings& defaults) {
  const fs::path file = folder / "model.json";
  options::Settings settings;
  for (const JsonMember& member : read_members(file)) {
    try {
      read_member(settings, member, folder);
    } catch (const Error& error) {
      throw Error("{}: {}", member.place, error.what());
    }
  }
  if (!settings.get("--model")) throw Error("{}: the key 'model' is missing", file.string());
  settings.forget_unset();
  settings.fall_back_on(defaults);
  options::Resolved resolved = settings.resolve();
  if (resolved.options.parallel.host_index > 0) {
    throw Error("{}: only host 0 serves a repository; start the others with `tokenmill serve`",
                file.string());
  }
  if (resolved.options.engine.enable_lora) add_adapters(resolved, folder);
  return resolved;
}

}  // namespace tokenmill::triton
