#pragma once

#include "base/json_fwd.h"

namespace tokenmill {

// What a chat template expects of its messages.
struct MessageStyle {
  bool content_parts = false;   // content is a list of parts, not a string
  bool developer_role = false;  // otherwise such messages become system messages
};

// Turns OpenAI's messages into those that Transformers' templates are written for.
// Throws InvalidRequest.
Json normalize_messages(const Json& messages, MessageStyle style);

}  // namespace tokenmill
