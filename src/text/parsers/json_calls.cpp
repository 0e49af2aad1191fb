#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/parsers/call_readers.h"

namespace tokenmill {
namespace {

// Finds where a JSON value ends, by its brackets and quotes alone.
class JsonValue {
 public:
  // Whether it has come to the end: of the value, of the text, or of anything like JSON.
  bool read(Scanner& scanner) {
    if (text_.empty() && !scanner.skip_space()) return false;
    const std::string_view rest = scanner.rest();
    size_t size = 0;
    while (size < rest.size() && !has_ended_ && takes(rest[size])) append(rest[size++]);
    scanner.take(size);
    return has_ended_ || scanner.is_closed();
  }

  const std::string& text() const { return text_; }

  // Nothing unless it is valid.
  std::optional<Json> parse() const {
    try {
      return parse_json(text_);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  // Models leave line breaks and tabs in strings unescaped, above all when they write files.
  void append(char byte) {
    if (in_string_ && static_cast<unsigned char>(byte) < ' ') {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      text_ += byte;
    }
  }

  bool takes(char byte) {
    if (in_string_) {
      in_string_ = is_escaped_ || byte != '"';
      is_escaped_ = !is_escaped_ && byte == '\\';
      has_ended_ = !in_string_ && depth_ == 0;
      return true;
    }
    const bool closes = byte == '}' || byte == ']';
    const bool starts_markup = byte == '<' || byte == '`';
    has_ended_ = starts_markup || (depth_ == 0 && (closes || byte == ','));
    if (has_ended_) return false;
    in_string_ = byte == '"';
    if (byte == '{' || byte == '[') ++depth_;
    if (closes) has_ended_ = --depth_ == 0;
    return true;
  }

  std::string text_;
  int64_t depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
  bool has_ended_ = false;
};

// The text of the object that `value` is, or holds as a string. Models write null for no arguments.
std::optional<std::string> as_arguments(const JsonValue& value) {
  const std::optional<Json> json = value.parse();
  if (!json) return std::nullopt;
  if (json->is_null()) return "{}";
  if (json->is_object()) return value.text();
  if (!json->is_string()) return std::nullopt;
  const auto& inner = json->get_ref<const std::string&>();
  const bool is_object = inner.starts_with('{') && Json::accept(inner);
  return is_object ? std::optional(inner) : std::nullopt;
}

// Short arguments wait until they are known to be valid, so that a garbled call becomes content.
// Long ones go out as they come, and so do those that a limit has cut.
class JsonArguments final : public CallReader {
 public:
  Outcome read(PendingCall& call) override {
    const bool is_over = value_.read(call.text);
    if (is_object() && value_.text().size() > call.probation_bytes) {
      flush(call);
    } else if (is_over) {
      const std::optional<std::string> arguments = as_arguments(value_);
      if (!arguments) return Outcome::absent;
      call.write(*arguments);
    }
    return is_over ? Outcome::found : Outcome::waiting;
  }

  void interrupt(PendingCall& call) override {
    if (is_object()) flush(call);
  }

 private:
  bool is_object() const { return value_.text().starts_with('{'); }

  void flush(PendingCall& call) {
    call.write(std::string_view(value_.text()).substr(written_));
    written_ = value_.text().size();
  }

  JsonValue value_;
  size_t written_ = 0;
};

class JsonCall final : public CallReader {
 public:
  Outcome read(PendingCall& call) override {
    Outcome outcome = Outcome::found;
    while (outcome == Outcome::found && stage_ != Stage::done) outcome = advance(call);
    if (!call.is_open) return outcome;
    // Whatever goes wrong after the arguments, such as a missing brace, the call stands.
    return outcome == Outcome::waiting ? outcome : Outcome::found;
  }

  void interrupt(PendingCall& call) override {
    if (stage_ == Stage::arguments) arguments_.interrupt(call);
  }

 private:
  enum class Stage : uint8_t { brace, key, colon, value, arguments, comma, done };

  Outcome advance(PendingCall& call) {
    switch (stage_) {
      case Stage::brace:
        return pass(call.text, "{", Stage::key);
      case Stage::key:
        return read_key(call);
      case Stage::colon:
        return pass(call.text, ":", streams_arguments(call) ? Stage::arguments : Stage::value);
      case Stage::value:
        return read_value(call);
      case Stage::arguments:
        return then(Stage::comma, arguments_.read(call));
      default:
        return read_comma(call);
    }
  }

  Outcome then(Stage next, Outcome outcome) {
    if (outcome == Outcome::found) stage_ = next;
    return outcome;
  }

  Outcome pass(Scanner& text, std::string_view mark, Stage next) {
    return then(next, text.skip_space() ? text.accept(mark) : Outcome::waiting);
  }

  bool at_arguments() const { return key_ == "\"arguments\"" || key_ == "\"parameters\""; }

  bool streams_arguments(const PendingCall& call) const {
    return at_arguments() && !call.name.empty() && !call.is_open;
  }

  // An unknown key shows early that this is an answer in JSON, which must not be held back.
  Outcome read_key(const PendingCall& call) {
    if (!value_.read(call.text)) return Outcome::waiting;
    key_ = std::exchange(value_, {}).text();
    const bool is_known =
        at_arguments() || key_ == "\"name\"" || key_ == "\"id\"" || key_ == "\"type\"";
    return then(Stage::colon, is_known || call.is_open ? Outcome::found : Outcome::absent);
  }

  Outcome read_value(PendingCall& call) {
    if (!value_.read(call.text)) return Outcome::waiting;
    const JsonValue value = std::exchange(value_, {});
    stage_ = Stage::comma;
    if (call.is_open) return Outcome::found;
    if (at_arguments()) {
      early_arguments_ = as_arguments(value);
      if (!early_arguments_) return Outcome::absent;
    } else if (key_ == "\"name\"") {
      const std::optional<Json> name = value.parse();
      if (!name || !name->is_string()) return Outcome::absent;
      call.name = name->get<std::string>();
    }
    if (early_arguments_ && !call.name.empty()) call.write(*early_arguments_);
    return Outcome::found;
  }

  // {"name": "Ann"} is a call only if there is such a tool.
  Outcome read_comma(PendingCall& call) {
    Outcome outcome = pass(call.text, ",", Stage::key);
    if (outcome != Outcome::absent) return outcome;
    outcome = pass(call.text, "}", Stage::done);
    if (outcome != Outcome::found) return outcome;
    if (!call.is_open && !call.tools.has(call.name)) return Outcome::absent;
    call.write(call.is_open ? "" : "{}");
    return Outcome::found;
  }

  Stage stage_ = Stage::brace;
  std::string key_;  // With its quotes.
  JsonValue value_;
  JsonArguments arguments_;
  std::optional<std::string> early_arguments_;  // They came before the name.
};

}  // namespace

std::unique_ptr<CallReader> json_call() { return std::make_unique<JsonCall>(); }

std::unique_ptr<CallReader> json_arguments() { return std::make_unique<JsonArguments>(); }

}  // namespace tokenmill
