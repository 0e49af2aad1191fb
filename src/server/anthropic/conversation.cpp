#include "server/anthropic/conversation.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tokenmill::anthropic {
namespace {

// Claude Code's first system block. It differs in each request, and so defeats the prefix cache.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header";

// A string stands for one text block.
std::vector<Field> blocks_of(const Field& content) {
  if (content.is_string()) return {content};
  if (content && !content.is_list()) content.refuse("a string or a list of content blocks");
  std::vector<Field> blocks;
  blocks.reserve(content.size());
  for (size_t i = 0; i < content.size(); ++i) blocks.push_back(content.item(i));
  return blocks;
}

std::string type_of(const Field& block) {
  return block.is_string() ? "text" : block["type"].as<std::string>();
}

std::string text_of(const Field& block) {
  return (block.is_string() ? block : block["text"]).as<std::string>();
}

std::string image_url(const Field& source) {
  const auto type = source["type"].as<std::string>();
  if (type == "url") return source["url"].as<std::string>();
  if (type != "base64") refuse_type(source, "base64 or url");
  return fmt::format("data:{};base64,{}", source["media_type"].as<std::string>(),
                     source["data"].as<std::string>());
}

// What a user or a tool can say.
Json input_part(const Field& block) {
  const std::string type = type_of(block);
  if (type == "text") return text_part(text_of(block));
  if (type == "image") return image_part(image_url(block["source"]));
  if (type == "tool_reference") return text_part(block["tool_name"].as<std::string>());
  if (type != "document") refuse_type(block, "text, image, document or tool_result");
  const Field source = block["source"];
  if (source["type"].as<std::string>() != "text") refuse_type(source, "text");
  return text_part(source["data"].as<std::string>());
}

std::string system_text(const Field& block) {
  if (type_of(block) != "text") refuse_type(block, "text");
  std::string text = text_of(block);
  if (!text.starts_with(kBillingHeader)) return text;
  // Proxies that join the blocks into one string put the real prompt on the lines after it.
  return block.is_string() ? text.erase(0, text.find_first_not_of('\n', text.find('\n'))) : "";
}

Turn tool_result_turn(const Field& block) {
  Turn turn{.role = "tool",
            .origin = block.path(),
            .tool_call_id = block["tool_use_id"].as<std::string>()};
  // Templates have no place for the flag.
  if (block["is_error"].value_or(false)) turn.parts.push_back(text_part("Error:"));
  for (const Field& item : blocks_of(block["content"])) turn.parts.push_back(input_part(item));
  return turn;
}

// Neighbouring messages of one role make one turn, as in Anthropic's API.
class Conversation {
 public:
  void add_system(const Field& content, const Field& origin) {
    for (const Field& block : blocks_of(content)) {
      std::string text = system_text(block);
      if (!text.empty()) turn_of("system", origin).parts.push_back(text_part(std::move(text)));
    }
  }

  void add_message(const Field& message) {
    const auto role = message["role"].as<std::string>();
    const Field content = required(message["content"]);
    if (role == "system") return add_system(content, message);
    if (role != "user" && role != "assistant") message["role"].refuse("user, assistant or system");
    for (const Field& block : blocks_of(content)) {
      if (role == "assistant") {
        add_output(block, turn_of(role, message));
      } else if (type_of(block) == "tool_result") {
        turns_.push_back(tool_result_turn(block));
      } else {
        turn_of(role, message).parts.push_back(input_part(block));
      }
    }
  }

  void move_into(TranslatedChat& chat) {
    // A last word from the assistant is the beginning of the reply.
    if (!turns_.empty() && turns_.back().role == "assistant" && turns_.back().calls.empty()) {
      const auto is_empty = [](const Json& part) {
        return part["text"].get_ref<const std::string&>().empty();
      };
      if (std::ranges::all_of(turns_.back().parts, is_empty)) {
        turns_.pop_back();
      } else {
        chat.set("continue_final_message", true, turns_.back().origin);
      }
    }
    for (Turn& turn : turns_) chat.add_turn(std::move(turn));
  }

 private:
  static void add_output(const Field& block, Turn& turn) {
    const std::string type = type_of(block);
    if (type == "text") {
      turn.parts.push_back(text_part(text_of(block)));
    } else if (type == "thinking") {
      turn.reasoning += block["thinking"].as<std::string>();
    } else if (type == "tool_use") {
      const Json* input = block["input"].object();
      turn.add_call(block["id"].as<std::string>(), block["name"].as<std::string>(),
                    input != nullptr ? dump_json(*input) : "{}");
    } else if (type != "redacted_thinking") {  // Only Anthropic can read that.
      refuse_type(block, "text, thinking or tool_use");
    }
  }

  Turn& turn_of(const std::string& role, const Field& origin) {
    if (turns_.empty() || turns_.back().role != role) turns_.push_back({role, origin.path()});
    return turns_.back();
  }

  std::vector<Turn> turns_;
};

}  // namespace

void add_conversation(const Field& system, const Field& messages, TranslatedChat& chat) {
  if (required(messages).size() == 0) {
    throw InvalidRequest(messages.path(), "'messages' must not be empty.");
  }
  Conversation conversation;
  conversation.add_system(system, system);
  for (size_t i = 0; i < messages.size(); ++i) conversation.add_message(required(messages.item(i)));
  conversation.move_into(chat);
}

}  // namespace tokenmill::anthropic
