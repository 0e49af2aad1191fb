#pragma once

#include <string_view>

#include "server/http/router.h"

namespace tokenmill {
class ServedModel;
}

// The web page at /, whose files are compiled in from assets/.
namespace tokenmill::web {

// Whether `path` names one of those files. They say nothing about this server.
bool is_page_file(std::string_view path);

// Adds the files, and /web/model, which tells the page what `model` can do.
void add_page(http::Router& router, const ServedModel& model);

}  // namespace tokenmill::web
