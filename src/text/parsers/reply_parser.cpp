#include "text/parsers/reply_parser.h"

#include "base/strings.h"

namespace tokenmill {

std::vector<std::string_view> ReplySyntax::marks() const {
  std::vector<std::string_view> all;
  if (tool_format != nullptr) all = tool_format->marks();
  if (reasoning != nullptr) {
    all.insert(all.end(), reasoning->begins.begin(), reasoning->begins.end());
    all.insert(all.end(), reasoning->ends.begin(), reasoning->ends.end());
  }
  return all;
}

ReplyParser::ReplyParser(const ReplySyntax& syntax) : syntax_(syntax) {
  if (syntax.reasoning != nullptr) reasoning_.emplace(*syntax.reasoning, syntax.reasoning_start);
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text) {
  text_.append(text);
  parse();
  return reply_.take();
}

std::vector<ReplyPart> ReplyParser::finish(std::string_view text, bool is_cut) {
  text_.append(text);
  parse();
  // A call that was cut stays unfinished, so that its arguments cannot pass for complete.
  if (is_cut && stage_ == Stage::calls && calls_->interrupt()) {
    has_unfinished_call_ = calls_->is_in_arguments();
  } else {
    text_.close();
    parse();
  }
  return reply_.take();
}

void ReplyParser::parse() {
  if (reasoning_ && !reasoning_->read(text_, reply_)) return;
  if (syntax_.tool_format == nullptr) {
    text_.take(text_.rest().size());
    reply_.add_content(text_.release());
  } else {
    while (advance()) continue;
  }
}

// This and the three that it calls are false when they can do no more with the text so far.
bool ReplyParser::advance() {
  if (stage_ == Stage::calls) return read_calls();
  return stage_ == Stage::content ? read_content() : read_space();
}

bool ReplyParser::read_space() {
  if (!text_.skip_space() || (text_.is_exhausted() && has_calls())) return false;
  const ToolFormat& format = *syntax_.tool_format;
  const Outcome opener = text_.accept(format.openers);
  if (opener == Outcome::waiting) return false;
  if (opener == Outcome::found || (stage_ == Stage::start && format.opener_is_optional)) {
    begin_calls();
  } else {
    stage_ = Stage::content;
  }
  return true;
}

bool ReplyParser::read_content() {
  text_.take_until(syntax_.tool_format->openers);
  reply_.add_content(text_.release());
  if (text_.accept(syntax_.tool_format->openers) != Outcome::found) return false;
  begin_calls();
  return true;
}

bool ReplyParser::read_calls() {
  if (!calls_->read()) return false;
  stage_ = trim(text_.held()).empty() ? Stage::after_calls : Stage::content;
  return true;
}

void ReplyParser::begin_calls() {
  calls_.emplace(*syntax_.tool_format,
                 PendingCall{.text = text_,
                             .reply = reply_,
                             .tools = syntax_.tools,
                             .probation_bytes = syntax_.tool_format->probation_bytes,
                             .name = syntax_.named_tool});
  stage_ = Stage::calls;
}

}  // namespace tokenmill
