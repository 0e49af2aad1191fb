#include "cli/client/terminal.h"

#include <functional>
#include <utility>

#include "base/json.h"
#include "cli/arguments.h"
#include "cli/client/console.h"
#include "cli/client/session.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill {
namespace {

using namespace options::rows;
using options::variable;

constexpr std::string_view kChatUsage =
    "Usage: tokenmill chat [OPTIONS]\n\n"
    "Chats with a running OpenAI-compatible server, a line for each message.\n"
    "Ctrl-C stops a reply, and Ctrl-D ends the chat.\n";

constexpr std::string_view kCompleteUsage =
    "Usage: tokenmill complete [OPTIONS]\n\n"
    "Has a running OpenAI-compatible server continue each line.\n"
    "Ctrl-C stops a reply, and Ctrl-D ends the session.\n";

struct TerminalOptions {
  SessionOptions session;
  std::optional<std::string> quick;
};

// False if it printed help instead.
bool read_terminal_flags(std::span<const std::string> arguments, std::string_view usage,
                         TerminalOptions& terminal, const Rows& own = {}) {
  SessionOptions& session = terminal.session;
  options::ValueType literal = text();
  literal.may_be_unset = false;
  // clang-format off
  Rows rows = {
      works("--url", text(), variable(session.url), "The server's base URL."),
      works("--model-name --model", text(), variable(session.model_name),
            "The model or adapter. By default the server's first."),
      works("--api-key OPENAI_API_KEY", {.kind = options::Kind::text, .secret = true},
            variable(session.api_key), "The key to send as a bearer token."),
      works("--quick -q", literal, variable(terminal.quick), "Send this, print the reply and exit."),
      works("--max-tokens", integer(1), variable(session.max_tokens), "The most tokens of a reply."),
      works("--stats", boolean(), variable(session.stats), "Show each reply's length and speed."),
  };
  // clang-format on
  rows.insert(rows.end(), own.begin(), own.end());
  const options::Table table = {{"General", borrowed({"--config", "--help"})}, {"Session", rows}};
  return read_flags(arguments, {.usage = usage, .own = table, .resolve = &options::Settings::apply})
      .has_value();
}

// At a keyboard, a failed request is reported and the session goes on.
void converse(const TerminalOptions& terminal, const char* invitation,
              const std::function<void(const Session&, const std::string& line)>& answer) {
  const Session session(terminal.session);
  fmt::print(stderr, "Using model: {}\n", session.model());
  if (terminal.quick) return answer(session, *terminal.quick);
  if (is_interactive()) fmt::print(stderr, "{}\n", invitation);
  while (const std::optional<std::string> line = read_line()) {
    try {
      answer(session, *line);
    } catch (const Error& error) {
      if (!is_interactive()) throw;
      fmt::print(stderr, "tokenmill: error: {}\n", error.what());
    }
  }
}

Json message(const char* role, const std::string& content) {
  return {{"role", role}, {"content", content}};
}

}  // namespace

int chat(std::span<const std::string> arguments) {
  TerminalOptions terminal;
  std::string system_prompt;
  const Rows own = {
      works("--system-prompt", text(), variable(system_prompt), "A system message to begin with.")};
  if (!read_terminal_flags(arguments, kChatUsage, terminal, own)) return 0;

  Json history = Json::array();
  if (!system_prompt.empty()) history.push_back(message("system", system_prompt));
  converse(terminal, "Enter a message. Ctrl-D ends the chat.",
           [&](const Session& session, const std::string& line) {
             // A turn that fails leaves no trace.
             Json messages = history;
             messages.push_back(message("user", line));
             const std::string reply = session.ask("/chat/completions", {{"messages", messages}});
             messages.push_back(message("assistant", reply));
             history = std::move(messages);
           });
  return 0;
}

int complete(std::span<const std::string> arguments) {
  TerminalOptions terminal;
  if (!read_terminal_flags(arguments, kCompleteUsage, terminal)) return 0;
  converse(terminal, "Enter a text to continue. Ctrl-D ends the session.",
           [](const Session& session, const std::string& line) {
             session.ask("/completions", {{"prompt", line}});
           });
  return 0;
}

}  // namespace tokenmill
