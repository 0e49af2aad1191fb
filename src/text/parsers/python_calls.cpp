#include <array>
#include <cstdint>

#include "text/parsers/call_readers.h"
#include "text/parsers/python_literal.h"

namespace tokenmill {
namespace {

// Prose may look like the start of such a call, so it opens only once all of it has parsed.
class PythonArguments final : public CallReader {
 public:
  Outcome read(PendingCall& call) override {
    Scanner& text = call.text;
    if (depth_ == 0) {
      start_ = text.held().size();
      if (const Outcome opener = text.accept("("); opener != Outcome::found) return opener;
      depth_ = 1;
    }
    while (depth_ > 0) {
      if (!(quote_.empty() ? pass_code(text) : pass_string(text))) {
        return text.is_closed() ? Outcome::absent : Outcome::waiting;
      }
    }
    const auto arguments = python_keywords_to_json(text.held().substr(start_));
    if (!arguments) return Outcome::absent;
    call.write(*arguments);
    return Outcome::found;
  }

 private:
  // These two go just past the next mark, and are false if there is none yet.
  bool pass_code(Scanner& text) {
    static constexpr std::array<std::string_view, 6> kMarks = {"(",   ")",  R"(""")",
                                                               "'''", "\"", "'"};
    text.take_until(kMarks);
    for (const std::string_view mark : kMarks) {
      const Outcome outcome = text.accept(mark);
      if (outcome == Outcome::waiting) return false;
      if (outcome == Outcome::absent) continue;
      if (mark == "(" || mark == ")") {
        depth_ += mark == "(" ? 1 : -1;
      } else {
        quote_ = mark;
      }
      return true;
    }
    return false;
  }

  bool pass_string(Scanner& text) {
    text.take_until(std::array<std::string_view, 2>{quote_, "\\"});
    if (text.rest().starts_with('\\')) return text.rest().size() >= 2 && !text.take(2).empty();
    if (text.accept(quote_) != Outcome::found) return false;
    quote_ = {};
    return true;
  }

  size_t start_ = 0;  // In the held text.
  int64_t depth_ = 0;
  std::string_view quote_;  // Of the string that it is in.
};

}  // namespace

std::unique_ptr<CallReader> python_arguments() { return std::make_unique<PythonArguments>(); }

}  // namespace tokenmill
