#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "text/parsers/reply_writer.h"
#include "text/parsers/scanner.h"
#include "text/parsers/tool_signatures.h"

namespace tokenmill {

// One tool call as it is being read.
struct PendingCall {
  Scanner& text;
  ReplyWriter& reply;
  const ToolSignatures& tools;
  size_t probation_bytes;  // JSON arguments up to this size are checked before the call opens.
  std::string name;
  bool is_open = false;  // It has been passed on, and can no longer become content.

  // Opens the call if need be. The text that has been read is then accounted for.
  void write(std::string_view arguments) {
    if (!is_open) reply.open_call(name);
    is_open = true;
    reply.add_arguments(arguments);
    text.release();
  }
};

// Reads the part of a call that holds its arguments, and writes them as JSON.
class CallReader {
 public:
  virtual ~CallReader() = default;

  // Goes on from where it was waiting. Never waits once the text is closed.
  virtual Outcome read(PendingCall& call) = 0;

  // A limit ended the text while this was waiting. It may write what it has.
  virtual void interrupt(PendingCall& /*call*/) {}
};

// {"name": "f", "arguments": {"a": 1}}, or with "parameters"
std::unique_ptr<CallReader> json_call();

// {"a": 1}
std::unique_ptr<CallReader> json_arguments();

// (a=1, b='x')
std::unique_ptr<CallReader> python_arguments();

// <parameter=a>1</parameter><parameter=b>x</parameter>
std::unique_ptr<CallReader> xml_arguments();

}  // namespace tokenmill
