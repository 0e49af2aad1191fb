#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "text/parsers/call_readers.h"
#include "text/parsers/tool_formats.h"

namespace tokenmill {

// Reads the calls that follow an opener, for as long as the text keeps to its format.
class CallListReader {
 public:
  // `call` says where to read and write, and may have its name already.
  CallListReader(const ToolFormat& format, PendingCall call);

  // True once it has stopped. What the scanner then holds was not part of any call.
  bool read();

  // For text that a limit has ended while `read` was waiting. True if that was inside a call.
  bool interrupt();

  bool is_in_arguments() const { return arguments_ != nullptr; }

 private:
  enum class Stage : uint8_t { open, call, separator, close, done };

  Outcome advance();
  Outcome choose_list();
  Outcome read_element(const CallElement& element);
  Outcome read_separator();
  Outcome read_word();
  Outcome skip(std::string_view mark);
  Outcome count_off(Outcome outcome, size_t count, Stage next);

  const ToolFormat& format_;
  PendingCall call_;
  const CallList* list_ = nullptr;
  Stage stage_ = Stage::open;
  size_t index_ = 0;  // Of the element or the closing mark.
  std::string word_;
  std::unique_ptr<CallReader> arguments_;
};

}  // namespace tokenmill
