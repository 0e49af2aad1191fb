#include "cli/client/reply.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

constexpr size_t kKeptBytes = 4096;

// Null if `object` is none, or lacks the key.
const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  return object.contains(key) ? object[key] : kNull;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

}  // namespace

// Servers put it in several places.
std::string error_message(std::string_view body) {
  const Json parsed = Json::parse(body, nullptr, false);
  const Json& error = member(parsed, "error");
  for (const Json* place : {&member(error, "message"), &error, &member(parsed, "message")}) {
    if (place->is_string()) return text_of(*place);
  }
  return fmt::format("{:.200}", trim(body));
}

std::vector<double> Reply::gaps() const {
  std::vector<double> between;
  for (size_t i = 1; i < chunks.size(); ++i) between.push_back(chunks[i] - chunks[i - 1]);
  return between;
}

void ReplyReader::feed(std::string_view bytes, double now) {
  now_ = now;
  beginning_ += bytes.substr(0, kKeptBytes - beginning_.size());
  for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;) {
    read_line(std::exchange(line_, "").append(bytes.substr(0, end)));
    bytes.remove_prefix(end + 1);
  }
  line_ += bytes;
}

Reply ReplyReader::finish(long status, std::string_view transfer_error) {
  if (transfer_error.empty()) read_line(line_);
  if (reply_.error.empty()) reply_.error = find_fault(status, transfer_error);
  return std::move(reply_);
}

void ReplyReader::read_line(std::string_view line) {
  constexpr std::string_view kField = "data:";
  if (!line.starts_with(kField) || !reply_.error.empty()) return;
  const std::string_view data = trim(line.substr(kField.size()));
  if (data.empty()) return;
  if (data == "[DONE]") {
    has_ended_ = true;
    return;
  }
  try {
    const Json event = parse_json(data);
    if (member(event, "error").is_null()) {
      read_event(event);
    } else {
      reply_.error = "the stream reported an error: " + error_message(data);
    }
  } catch (const Error&) {
    reply_.error = fmt::format("an event is not JSON: {:.200}", data);
  }
}

void ReplyReader::read_event(const Json& event) {
  const Json& choices = member(event, "choices");
  if (choices.is_array() && !choices.empty()) read_choice(choices.front());

  const auto read_count = [&](const char* key, std::optional<int>& count) {
    const Json& value = member(member(event, "usage"), key);
    if (value.is_number_unsigned()) count = value.get<int>();
  };
  read_count("prompt_tokens", reply_.prompt_tokens);
  read_count("completion_tokens", reply_.output_tokens);
}

void ReplyReader::read_choice(const Json& choice) {
  const Json& delta = member(choice, "delta");
  const std::string text = text_of(member(choice, "text")) + text_of(member(delta, "content"));
  // vLLM has had both names.
  const Json& thought = member(delta, "reasoning");
  const std::string reasoning =
      text_of(thought.is_string() ? thought : member(delta, "reasoning_content"));
  const bool is_last = member(choice, "finish_reason").is_string();
  if (is_last) reply_.finish_reason = text_of(member(choice, "finish_reason"));
  has_ended_ = has_ended_ || is_last;
  // Some servers announce the role before they have computed anything.
  const bool is_announcement =
      reply_.chunks.empty() && text.empty() && reasoning.empty() && delta.contains("role");
  if (is_announcement && !is_last) return;
  reply_.chunks.push_back(now_);
  reply_.text += text;
  reply_.reasoning += reasoning;
}

std::string ReplyReader::find_fault(long status, std::string_view transfer_error) const {
  if (status != 0 && status != 200) return describe_refusal(status, beginning_);
  if (!transfer_error.empty()) return std::string(transfer_error);
  if (reply_.chunks.empty()) {
    return fmt::format("the reply is not a stream of tokens: {:.80}", trim(beginning_));
  }
  return has_ended_ ? "" : "the stream ended early";
}

std::string describe_refusal(long status, std::string_view body) {
  const char* hint = status == 401 ? " (give the key with --api-key or OPENAI_API_KEY)" : "";
  return fmt::format("HTTP {}: {}{}", status, error_message(body), hint);
}

}  // namespace tokenmill
