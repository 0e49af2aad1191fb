#include "text/parsers/call_list_reader.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace tokenmill {
namespace {

bool is_in_name(unsigned char byte) {
  return std::isalnum(byte) != 0 || byte >= 0x80 || byte == '_' || byte == '-' || byte == '.' ||
         byte == ':' || byte == '/';
}

Outcome optional(Outcome outcome) { return outcome == Outcome::absent ? Outcome::found : outcome; }

}  // namespace

CallListReader::CallListReader(const ToolFormat& format, PendingCall call)
    : format_(format), call_(std::move(call)) {}

bool CallListReader::read() {
  Outcome outcome = Outcome::found;
  while (outcome == Outcome::found && stage_ != Stage::done) outcome = advance();
  return outcome != Outcome::waiting;
}

bool CallListReader::interrupt() {
  if (arguments_) arguments_->interrupt(call_);
  return call_.is_open;
}

Outcome CallListReader::advance() {
  const bool is_inside_element = arguments_ || !word_.empty();
  if (!is_inside_element && !call_.text.skip_space()) return Outcome::waiting;
  switch (stage_) {
    case Stage::open:
      return choose_list();
    case Stage::call:
      return count_off(read_element(list_->call[index_]), list_->call.size(), Stage::separator);
    case Stage::separator:
      return read_separator();
    default:
      return count_off(optional(skip(list_->close[index_])), list_->close.size(), Stage::done);
  }
}

Outcome CallListReader::choose_list() {
  for (const CallList& list : format_.lists) {
    const Outcome outcome = call_.text.accept(list.open);
    if (outcome == Outcome::found) {
      list_ = &list;
      stage_ = Stage::call;
    }
    if (outcome != Outcome::absent) return outcome;
  }
  return Outcome::absent;
}

Outcome CallListReader::read_element(const CallElement& element) {
  using Kind = CallElement::Kind;
  if (element.kind == Kind::mark) return skip(element.mark);
  if (element.kind == Kind::optional_mark) return optional(skip(element.mark));
  if (element.kind == Kind::arguments) {
    if (!arguments_) arguments_ = element.make_reader();
    const Outcome outcome = arguments_->read(call_);
    if (outcome != Outcome::waiting) arguments_.reset();
    return outcome;
  }
  const Outcome outcome = read_word();
  if (outcome == Outcome::waiting) return outcome;
  std::string word = std::exchange(word_, {});
  if (element.kind == Kind::ignored_word) return Outcome::found;
  call_.name = std::move(word);
  return outcome;
}

Outcome CallListReader::read_separator() {
  const Outcome outcome = list_->separator.empty() ? Outcome::absent : skip(list_->separator);
  if (outcome == Outcome::found) {
    call_.name.clear();
    call_.is_open = false;
    stage_ = Stage::call;
  } else if (outcome == Outcome::absent) {
    stage_ = list_->close.empty() ? Stage::done : Stage::close;
  }
  return optional(outcome);
}

Outcome CallListReader::read_word() {
  Scanner& text = call_.text;
  const std::string_view rest = text.rest();
  word_ += text.take(std::ranges::find_if_not(rest, is_in_name) - rest.begin());
  if (text.rest().empty() && !text.is_closed()) return Outcome::waiting;
  return word_.empty() ? Outcome::absent : Outcome::found;
}

// The marks that follow an open call are no content.
Outcome CallListReader::skip(std::string_view mark) {
  const Outcome outcome = call_.text.accept(mark);
  if (outcome == Outcome::found && call_.is_open) call_.text.release();
  return outcome;
}

Outcome CallListReader::count_off(Outcome outcome, size_t count, Stage next) {
  if (outcome == Outcome::found && ++index_ == count) {
    index_ = 0;
    stage_ = next;
  }
  return outcome;
}

}  // namespace tokenmill
