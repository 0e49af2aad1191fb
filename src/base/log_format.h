#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "base/log.h"

namespace tokenmill::log {

// In both, an event is one line, whatever its message holds.
enum class Format { text, json };

void set_format(Format format);
Format current_format();

// The members of the object `fields` join a JSON line. A text line has only the message.
void write(Level level, std::string_view message, const Json& fields);

}  // namespace tokenmill::log
