#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "frontend/json_fields.h"

// OpenAI's messages, and those that Transformers' templates are written for. These throw
// InvalidRequest.
namespace tokenmill {

// What a chat template expects of its messages.
struct MessageStyle {
  bool content_parts = false;      // content is a list of parts, not a string
  bool developer_role = false;     // otherwise such messages become system messages
  bool arguments_as_text = false;  // those of past tool calls are JSON text, not an object
};

// An image becomes the part {"type": "image"}.
Json normalize_messages(const Json& messages, MessageStyle style);

// These two take normalized messages.
bool has_later_system_message(const Json& messages);

// Joins the system messages at the start into one. Later ones become the user's words where they
// stand, since moving them to the top would defeat the prefix cache.
Json fold_system_messages(Json messages);

// The URL of each image, in order.
std::vector<Field> find_image_urls(const Field& messages);

// The text of a message's content.
std::string text_of_message(const Field& message);

}  // namespace tokenmill
