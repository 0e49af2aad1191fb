#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/json.h"
#include "base/strings.h"
#include "text/parsers/call_readers.h"
#include "text/parsers/python_literal.h"

namespace tokenmill {
namespace {

// Byte by byte, so that any piece of a string can be written on its own.
std::string escape_for_json(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
      const std::string quoted = dump_json(std::string{byte});
      escaped.append(quoted, 1, quoted.size() - 2);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

// A value that is not of its type stays a string, for the tool to refuse.
std::string convert(std::string_view value, const TypeNames& types) {
  const std::optional<std::string> literal =
      Json::accept(value) ? std::string(trim(value)) : python_literal_to_json(value);
  const bool fits =
      literal && !literal->starts_with('"') && types.contains(type_name_of(Json::parse(*literal)));
  return fits ? *literal : '"' + escape_for_json(value) + '"';
}

// Values have no quotes, so the tool's schema tells their types. Strings go out as they come.
class XmlArguments final : public CallReader {
 public:
  Outcome read(PendingCall& call) override {
    if (!call.is_open) call.write("{");
    bool goes_on = true;
    while (goes_on && stage_ != Stage::done) {
      goes_on = stage_ == Stage::tag   ? read_tag(call)
                : stage_ == Stage::key ? read_key(call)
                                       : read_value(call);
    }
    return goes_on ? Outcome::found : Outcome::waiting;
  }

 private:
  enum class Stage : uint8_t { tag, key, value, done };

  bool read_tag(PendingCall& call) {
    if (!call.text.skip_space()) return false;
    const Outcome tag = call.text.accept("<parameter=");
    if (tag == Outcome::waiting) return false;
    if (tag == Outcome::absent) call.write("}");
    stage_ = tag == Outcome::found ? Stage::key : Stage::done;
    return true;
  }

  bool read_key(PendingCall& call) {
    static constexpr std::array<std::string_view, 2> kEnds = {">\n", ">"};
    text_ += call.text.take_until(kEnds);
    if (call.text.is_exhausted()) return read_tag(call);
    if (call.text.accept(kEnds) != Outcome::found) return false;
    const std::string key(trim(text_));
    text_.clear();
    types_ = call.tools.types_of(call.name, key);
    call.write(std::string(std::exchange(separator_, ", ")) + dump_json(key) + ": ");
    if (is_string()) call.write("\"");
    stage_ = Stage::value;
    return true;
  }

  // Models sometimes leave out a value's closing tag.
  bool read_value(PendingCall& call) {
    static constexpr std::array<std::string_view, 4> kEnds = {"\n</parameter>", "</parameter>",
                                                              "\n<parameter=", "\n</function>"};
    const std::string_view piece = call.text.take_until(kEnds);
    if (is_string()) {
      call.write(escape_for_json(piece));
    } else {
      text_ += piece;
    }
    const std::string_view rest = call.text.rest();
    const auto is_next = [rest](std::string_view end) { return rest.starts_with(end); };
    if (std::ranges::none_of(kEnds, is_next) && !call.text.is_closed()) return false;
    call.text.accept(Scanner::Markers(kEnds).first(2));
    call.write(is_string() ? "\"" : convert(std::exchange(text_, {}), types_));
    stage_ = Stage::tag;
    return true;
  }

  bool is_string() const { return types_.size() == types_.count("string"); }

  Stage stage_ = Stage::tag;
  std::string_view separator_;
  std::string text_;  // Of the key or value so far.
  TypeNames types_;
};

}  // namespace

std::unique_ptr<CallReader> xml_arguments() { return std::make_unique<XmlArguments>(); }

}  // namespace tokenmill
