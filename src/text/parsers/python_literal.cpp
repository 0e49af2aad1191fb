#include "text/parsers/python_literal.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

void require(bool holds) {
  if (!holds) throw Error("not a Python literal");
}

std::string utf8_of(uint32_t code) {
  require(code <= 0x10FFFF);
  if (code < 0x80) return {static_cast<char>(code)};
  const int followers = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>(0xFF80 >> followers | code >> 6 * followers)};
  for (int i = followers - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 63));
  return bytes;
}

// Each method reads from the front of the source, returns JSON text, and throws Error if it cannot.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view source) : source_(source) {}

  bool at_end() const { return trim(source_).empty(); }

  std::string value(int depth) {
    require(depth < kDefaultJsonDepth);
    const auto item = [&] { return value(depth + 1); };
    if (accept("[")) return "[" + items("]", item) + "]";
    if (accept("(")) return tuple(depth);
    if (accept("{")) return "{" + items("}", [&] { return entry(depth + 1); }) + "}";
    if (at_quote()) return strings();
    return scalar(word());
  }

  std::string keywords() {
    require(accept("("));
    const auto keyword = [this] {
      const std::string name(word());
      require(accept("="));
      return dump_json(name) + ": " + value(1);
    };
    return "{" + items(")", keyword) + "}";
  }

 private:
  void skip_space() { take(source_.find_first_not_of(" \t\r\n")); }

  std::string_view take(size_t bytes) {
    const std::string_view taken = source_.substr(0, bytes);
    source_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view mark) {
    skip_space();
    return source_.starts_with(mark) && !take(mark.size()).empty();
  }

  template <class ReadItem>
  std::string items(std::string_view closer, const ReadItem& read_item) {
    std::string joined;
    while (!accept(closer)) {
      joined += joined.empty() ? "" : ", ";
      joined += read_item();
      require(accept(",") || source_.starts_with(closer));
    }
    return joined;
  }

  // Without a comma, parentheses only group.
  std::string tuple(int depth) {
    if (accept(")")) return "[]";
    std::string first = value(depth + 1);
    if (accept(")")) return first;
    require(accept(","));
    const std::string others = items(")", [&] { return value(depth + 1); });
    return "[" + first + (others.empty() ? "" : ", ") + others + "]";
  }

  std::string entry(int depth) {
    const std::string key = value(depth);
    require(key.front() != '[' && key.front() != '{' && accept(":"));
    return (key.front() == '"' ? key : dump_json(key)) + ": " + value(depth);
  }

  std::string_view word() {
    skip_space();
    const std::string_view text = take(source_.find_first_of(" \t\r\n,:=()[]{}'\""));
    require(!text.empty());
    return text;
  }

  static std::string scalar(std::string_view word) {
    if (word == "True" || word == "true") return "true";
    if (word == "False" || word == "false") return "false";
    if (word == "None" || word == "null") return "null";
    require(std::isalpha(static_cast<unsigned char>(word.front())) == 0 && word.front() != '_');
    std::string digits(word.substr(word.starts_with('+') ? 1 : 0));
    std::erase(digits, '_');
    if (Json::accept(digits)) return digits;  // As written, which keeps an integer of any size.
    const std::optional<double> number = parse_number<double>(digits);
    require(number && std::isfinite(*number) && digits.find('.') != std::string::npos);
    return dump_json(*number);
  }

  bool at_quote() {
    skip_space();
    const std::string_view text = source_.substr(source_.starts_with('r') ? 1 : 0);
    return text.starts_with('"') || text.starts_with('\'');
  }

  // Neighbouring strings join.
  std::string strings() {
    std::string text;
    while (at_quote()) {
      const bool is_raw = accept("r");
      const std::string triple(3, source_.front());
      const std::string_view quote = take(source_.starts_with(triple) ? 3 : 1);
      while (!source_.starts_with(quote)) {
        require(!source_.empty());
        if (source_.front() != '\\') {
          text += take(1);
        } else {
          text += is_raw ? std::string(take(2)) : escape();
        }
      }
      take(quote.size());
    }
    return dump_json(text);
  }

  std::string escape() {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    take(1);
    require(!source_.empty());
    const size_t octal_digits = std::min(source_.find_first_not_of("01234567"), size_t{3});
    if (octal_digits > 0) return utf8_of(code(octal_digits, 8));
    const char letter = take(1).front();
    if (const size_t i = kLetters.find(letter); i != std::string_view::npos) return {kMeanings[i]};
    if (letter == 'x' || letter == 'U') return utf8_of(code(letter == 'x' ? 2 : 8, 16));
    if (letter == 'u') return utf8_of(short_code());
    return letter == '\n' ? std::string() : std::string{'\\', letter};
  }

  // Models write a character beyond 16 bits as JSON does, in two halves.
  uint32_t short_code() {
    const uint32_t high = code(4, 16);
    if (high >> 10 != 0xD800 >> 10 || !source_.starts_with("\\u")) return high;
    take(2);
    return 0x10000 + ((high & 0x3FF) << 10) + (code(4, 16) & 0x3FF);
  }

  uint32_t code(size_t size, int base) {
    const std::string_view digits = take(size);
    const char* begin = digits.data();
    uint32_t number = 0;
    require(std::from_chars(begin, begin + digits.size(), number, base).ptr - begin ==
            static_cast<ptrdiff_t>(size));
    return number;
  }

  std::string_view source_;
};

template <class Read>
std::optional<std::string> read_whole(std::string_view source, const Read& read) {
  try {
    LiteralReader reader(source);
    std::string json = read(reader);
    require(reader.at_end());
    return json;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::string> python_literal_to_json(std::string_view source) {
  return read_whole(source, [](LiteralReader& reader) { return reader.value(0); });
}

std::optional<std::string> python_keywords_to_json(std::string_view source) {
  return read_whole(source, [](LiteralReader& reader) { return reader.keywords(); });
}

}  // namespace tokenmill
