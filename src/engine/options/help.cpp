#include "engine/options/help.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/strings.h"

namespace tokenmill::options {
namespace {

constexpr size_t kTerminalWidth = 100;

constexpr std::string_view kIntroduction = R"(# Options

<!-- Written by: scripts/run serve --help=markdown > docs/options.md -->

```sh
tokenmill serve MODEL [OPTIONS]
tokenmill serve --model MODEL [OPTIONS]
tokenmill --model MODEL [OPTIONS]
```

This page lists every option. [Configuration](configuration.md) explains config files, TLS, proxies,
logs and shutdown.

## Spelling

The rules are vLLM's.

| Rule | Example |
|-|-|
| A value follows a space or `=`, and the last repeat wins | `--port=8080` |
| `_` is the same as `-`, and a unique prefix is enough | `--max_num_seq 16` |
| A switch takes no value, and has an opposite | `--no-enable-prefix-caching` |
| A list has spaces between its items | `--served-model-name chat default` |
| `None` or an empty value gives the default | `--quantization None` |
| A size may end in k, m, g, t (powers of 1000) or K, M, G, T (of 1024) | `25.6k`, `32K` |
| Dots build a JSON value, and `+` appends to a list in it | `--hf-overrides.rope_scaling.factor 4` |
)";

std::string_view placeholder(const ValueType& type) {
  switch (type.kind) {
    case Kind::boolean:
      return "";
    case Kind::integer:
      return " N";
    case Kind::size:
      return " SIZE";
    case Kind::number:
      return " NUMBER";
    case Kind::words:
    case Kind::records:
      return " TEXT...";
    case Kind::json_list:
    case Kind::json_object:
    case Kind::json:
      return " JSON";
    case Kind::text:
    case Kind::choice:
      break;
  }
  return type.may_be_bare ? " [TEXT]" : " TEXT";
}

// Options are listed together where they share a reason to be ignored or refused.
struct Entry {
  std::vector<std::string> names;
  std::string default_value;
  std::string description;
};

std::string describe(const Option& option) {
  if (option.disposition == Disposition::works) {
    if (option.type.kind != Kind::choice) return std::string(option.help);
    return fmt::format("{} One of {}.", option.help, list_choices(option.type));
  }
  std::string sentence(option.help);
  sentence.front() = static_cast<char>(std::toupper(sentence.front()));
  return sentence + ".";
}

Entry entry_for(const Option& option) {
  Entry entry{.description = describe(option)};
  for (const std::string_view name : split(option.names, ' ')) entry.names.emplace_back(name);
  if (option.disposition == Disposition::works && option.name().starts_with('-')) {
    entry.names.front() += placeholder(option.type);
  }
  const Kind kind = option.type.kind;
  if (!option.neutral_values.empty() && kind != Kind::boolean && kind != Kind::json_object) {
    entry.names.front() += fmt::format(" (except {})", fmt::join(option.neutral_values, ", "));
  }
  if (const auto value = option.field.load ? option.field.load({}, option.type) : std::nullopt) {
    entry.default_value = kind != Kind::boolean    ? to_text(option.type, *value)
                          : std::get<bool>(*value) ? "on"
                                                   : "off";
  }
  return entry;
}

bool mentions(std::string_view text, std::string_view topic) {
  const auto fold = [](unsigned char letter) { return letter == '_' ? '-' : std::tolower(letter); };
  return topic.empty() || !std::ranges::search(text, topic, {}, fold, fold).empty();
}

std::vector<Entry> entries_of(const Group& group, std::string_view topic) {
  const bool has_working_options =
      std::ranges::count(group.options, Disposition::works, &Option::disposition) > 0;
  std::vector<Entry> entries;
  for (const Option& option : group.options) {
    if (!mentions(group.title, topic) && !mentions(option.names, topic)) continue;
    Entry entry = entry_for(option);
    // Among flags that work, the group's title does not say that this one does not.
    if (option.disposition != Disposition::works && has_working_options) {
      const bool is_refused = option.disposition == Disposition::refused;
      entry.description =
          fmt::format("{}: {}.", is_refused ? "Not supported" : "No effect", option.help);
    }
    if (!entries.empty() && entries.back().description == entry.description) {
      std::ranges::move(entry.names, std::back_inserter(entries.back().names));
    } else {
      entries.push_back(std::move(entry));
    }
  }
  return entries;
}

std::string wrap(std::string_view text, size_t indent) {
  std::string lines;
  size_t column = 0;
  for (const std::string_view word : split(text, ' ')) {
    if (column > 0 && column + 1 + word.size() > kTerminalWidth) {
      lines += '\n';
      column = 0;
    }
    const size_t gap = column == 0 ? indent : 1;
    lines.append(gap, ' ').append(word);
    column += gap + word.size();
  }
  return lines + '\n';
}

std::string_view second_heading(Disposition disposition) {
  if (disposition == Disposition::works) return "Default | Meaning";
  return disposition == Disposition::ignored ? "Why it is only logged" : "Refused feature";
}

}  // namespace

std::string terminal_help(std::string_view topic, const Table& known) {
  std::string text;
  for (const Group& group : known) {
    const std::vector<Entry> entries = entries_of(group, topic == "all" ? "" : topic);
    if (!entries.empty()) text += fmt::format("\n{}:\n", group.title);
    for (Entry entry : entries) {
      if (!entry.default_value.empty()) {
        entry.description += fmt::format(" Default: {}", entry.default_value);
      }
      text += wrap(fmt::to_string(fmt::join(entry.names, ", ")), 2) + wrap(entry.description, 6);
    }
  }
  if (text.empty()) throw Error("no option or group has '{}' in its name", topic);
  return text;
}

std::string markdown_help() {
  std::string text(kIntroduction);
  for (const Group& group : table()) {
    const Disposition disposition = group.options.front().disposition;
    const bool works = disposition == Disposition::works;
    text += fmt::format("\n## {}\n\n| Option | {} |\n|-|-|{}\n", group.title,
                        second_heading(disposition), works ? "-|" : "");
    for (const Entry& entry : entries_of(group, "")) {
      text += fmt::format("| `{}` |", fmt::join(entry.names, "`, `"));
      if (works) {
        text += entry.default_value.empty() ? " |" : fmt::format(" `{}` |", entry.default_value);
      }
      text += fmt::format(" {} |\n", entry.description);
    }
  }
  return text;
}

}  // namespace tokenmill::options
