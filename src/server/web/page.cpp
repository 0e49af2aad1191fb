#include "server/web/page.h"

#include <algorithm>
#include <string>

#include "base/json.h"
#include "frontend/served_model.h"
#include "server/handlers.h"

namespace tokenmill::web {
namespace {

struct File {
  std::string_view path;
  std::string_view content_type;
  std::string_view text;
};

constexpr File kFiles[] = {
#include "web_files.inc"
};

// The page may reach nothing but this server. With no Trusted Types policy, the browser also
// refuses to turn any string into markup or code.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

http::Response file_response(const File& file) {
  return {.content_type = std::string(file.content_type),
          .body = std::string(file.text),
          .headers = {{"Content-Security-Policy", kContentSecurityPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Referrer-Policy", "no-referrer"},
                      {"Cache-Control", "no-cache"}}};
}

const char* task_of(const ServedModel& model) {
  if (model.config().pooling) return "pooling";
  return model.prompter().has_chat_template() ? "chat" : "completion";
}

}  // namespace

bool is_page_file(std::string_view path) {
  return std::ranges::count(kFiles, path, &File::path) > 0;
}

void add_page(http::Router& router, const ServedModel& model) {
  for (const File& file : kFiles) {
    router.add("GET", std::string(file.path),
               quick_route([&file](const http::Request&) { return file_response(file); }));
  }
  router.add("GET", "/web/model", quick_route([&model](const http::Request&) {
               return http::json_response(dump_json({{"task", task_of(model)}}));
             }));
}

}  // namespace tokenmill::web
