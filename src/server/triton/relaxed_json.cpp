#include "server/triton/relaxed_json.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::triton {
namespace {

// Each pair has one length, so that every byte keeps its place.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kRespellings = {
    {{"True", "true"}, {"False", "false"}, {"None", "null"}, {"\xC2\xA0", "  "}}};

struct Key {
  std::string text;  // with its quotes
  size_t offset = 0;
};

// Makes a text strict JSON, and finds the keys of its outermost object.
class Cleaner {
 public:
  explicit Cleaner(std::string_view text) : text_(text) {
    for (size_t i = 0; i < text_.size(); ++i) {
      if (text_[i] == '\r') text_[i] = text_[i + 1] == '\n' ? ' ' : '\n';
      if (text_[i] == '\0') text_[i] = '\x01';  // or the library would take it for the end
    }
    for (size_t at = 0; at < text_.size();) at += clean(at);
  }

  const std::string& text() const { return text_; }
  const std::vector<Key>& keys() const { return keys_; }

 private:
  // Returns the length of what it dealt with.
  size_t clean(size_t at) {
    const std::string_view rest = std::string_view(text_).substr(at);
    if (rest.starts_with('#') || rest.starts_with("//")) return blank(at, rest.find('\n'));
    if (rest.starts_with("/*") && rest.find("*/", 2) != rest.npos) {
      return blank(at, rest.find("*/", 2) + 2);
    }
    for (const auto& [written, strict] : kRespellings) {
      if (rest.starts_with(written)) std::ranges::copy(strict, &text_[at]);
    }
    const char letter = rest.front();
    if (letter == ' ' || letter == '\t' || letter == '\n') return 1;
    const size_t previous = std::exchange(last_token_, at);
    if (letter == '"') return last_string_length_ = string_length(rest);
    if (letter == ':' && depth_ == 1 && text_[previous] == '"') {
      keys_.push_back({text_.substr(previous, last_string_length_), previous});
    }
    if (letter == '{' || letter == '[') ++depth_;
    if (letter == '}' || letter == ']') {
      --depth_;
      if (text_[previous] == ',') text_[previous] = ' ';
    }
    return 1;
  }

  size_t blank(size_t at, size_t length) {
    length = std::min(length, text_.size() - at);
    std::replace_if(&text_[at], &text_[at + length], [](char c) { return c != '\n'; }, ' ');
    return length;
  }

  static size_t string_length(std::string_view rest) {
    size_t end = 1;
    while (end < rest.size() && rest[end] != '"' && rest[end] != '\n') {
      end += rest[end] == '\\' ? 2 : 1;
    }
    return std::min(end + 1, rest.size());
  }

  std::string text_;
  std::vector<Key> keys_;
  size_t last_token_ = 0;
  size_t last_string_length_ = 0;
  int depth_ = 0;
};

std::string place_of(const std::string& file, std::string_view text, size_t offset,
                     std::string_view key) {
  const auto line = std::ranges::count(text.substr(0, offset), '\n') + 1;
  if (key.empty()) return fmt::format("{}, line {}", file, line);
  return fmt::format("{}, line {}, key '{:.100}'", file, line, key);
}

// The library's message does not name the slips that come with pasted text.
std::string explain(std::string_view at_fault, std::string_view message) {
  if (at_fault.starts_with('<')) return "put a value in place of the <placeholder>";
  if (at_fault.starts_with('\'') || at_fault.starts_with("\xE2\x80")) {
    return "write straight double quotes";
  }
  if (at_fault.starts_with('`')) return "remove the ``` lines of Markdown";
  const size_t reason = message.find(" - ");
  return std::string(reason == message.npos ? message : message.substr(reason + 3));
}

// Where the library gives up. 0 if only we do, as for too deep a nesting.
size_t find_fault(std::string_view text) {
  const auto keep_nothing = [](int, Json::parse_event_t, Json&) { return false; };
  try {
    std::ignore = Json::parse(text, keep_nothing);
  } catch (const Json::parse_error& error) {
    return error.byte - 1;
  } catch (const Json::out_of_range&) {
    return 0;
  }
  return 0;
}

[[noreturn]] void throw_syntax_error(const Cleaner& cleaned, const std::string& file,
                                     const Error& error) {
  const std::string_view text = cleaned.text();
  const size_t offset = std::min(find_fault(text), text.find_last_not_of(" \t\n"));
  std::string_view key;
  for (const Key& each : cleaned.keys()) {
    if (each.offset <= offset) key = std::string_view(each.text).substr(1, each.text.size() - 2);
  }
  throw Error("{}: invalid JSON: {}", place_of(file, text, offset, key),
              explain(text.substr(offset), error.what()));
}

}  // namespace

std::vector<JsonMember> parse_relaxed_object(std::string_view text, const std::string& file) {
  const Cleaner cleaned(text);
  if (trim(cleaned.text()).empty()) throw Error("{} is empty: it must hold a JSON object", file);
  Json object;
  try {
    object = parse_json(cleaned.text());
  } catch (const Error& error) {
    throw_syntax_error(cleaned, file, error);
  }
  if (!object.is_object()) throw Error("{} must hold a JSON object", file);

  std::map<std::string, size_t> offsets;
  for (const Key& key : cleaned.keys())
    offsets[parse_json(key.text).get<std::string>()] = key.offset;
  std::vector<JsonMember> members;
  for (const auto& [key, value] : object.items()) {
    members.push_back({key, dump_json(value), place_of(file, cleaned.text(), offsets[key], key)});
  }
  return members;
}

}  // namespace tokenmill::triton
