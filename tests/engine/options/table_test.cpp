#include "engine/options/table.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/strings.h"
#include "engine/options/help.h"
#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::optional<Value> load(const Option& option, const Options& options) {
  return option.field.load(options, option.type);
}

// A valid value that is neither the default nor a neutral one.
std::string unusual_value(const Option& option) {
  static const std::map<std::string_view, std::string> compound = {
      {"--speculative-config", R"({"num_speculative_tokens":7})"},
      {"--pooler-config", R"({"dimensions":7})"},
      {"--override-pooler-config", R"({"dimensions":7})"},
      {"--structured-outputs-config", R"({"backend":"auto"})"},
      {"--limit-mm-per-prompt", "image=7"},
      {"--root-path", "/llm"},
      {"--lora-modules", "name=path"}};
  if (compound.contains(option.name())) return compound.at(option.name());
  switch (option.type.kind) {
    case Kind::boolean:
      return option.field.load && std::get<bool>(*load(option, {})) ? "false" : "true";
    case Kind::number:
      return option.type.most > 1 ? "2.5" : "0.25";
    case Kind::choice:
      return std::string(std::ranges::max(option.type.choices, {}, &Choice::code).word);
    case Kind::json_list:
      return R"(["7"])";
    case Kind::json_object:
      return R"({"a":7})";
    default:
      return fmt::format("{}", std::max(7.0, option.type.least + 1));
  }
}

struct Invocation {
  Arguments arguments;
  Variables variables;
};

Invocation invocation(const Option& option, std::string_view spelling, std::string_view text) {
  const std::string name(spelling);
  const std::string value(text);
  if (!name.starts_with('-')) return {{}, {{name, value}}};
  if (option.type.kind != Kind::boolean) return {{name, value}};
  return {{value == "true" ? name : "--no-" + std::string(option.name().substr(2))}};
}

void expect_declared_behaviour(const Option& option, std::string_view name) {
  const std::string value = unusual_value(option);
  auto [arguments, variables] = invocation(option, name, value);
  if (name == "--enable-auto-tool-choice") arguments.emplace_back("--tool-call-parser=hermes");
  if (name == "--lora-modules") arguments.emplace_back("--enable-lora");
  if (name == "--uds-mode") arguments.emplace_back("--uds=socket");
  if (name.starts_with("--ssl-")) {
    arguments.insert(arguments.begin(), {"--ssl-certfile=a.pem", "--ssl-ca-certs=b.pem"});
  }
  const std::string shown(name.starts_with('-') ? option.name() : name);
  if (option.disposition == Disposition::refused) {
    EXPECT_THAT(failure(arguments, variables), AllOf(HasSubstr(shown), HasSubstr("not supported")));
    for (const std::string_view neutral : option.neutral_values) {
      const Invocation harmless = invocation(option, name, neutral);
      EXPECT_THAT(resolved(harmless.arguments, harmless.variables).notes, IsEmpty());
    }
    return;
  }
  const Resolved result =
      name == "--model" ? parse_exactly(arguments) : resolved(arguments, variables);
  if (option.disposition == Disposition::ignored) {
    EXPECT_THAT(result.notes, ElementsAre(AllOf(HasSubstr(shown), HasSubstr("no meaning here"))));
  } else if (option.field.load) {
    EXPECT_NE(load(option, result.options), load(option, {}));
    EXPECT_EQ(to_text(option.type, load(option, result.options).value()), value);
  }
}

TEST(Table, EveryOptionDoesWhatItDeclares) {
  std::set<std::string_view> names;
  for (const Option* option : all_options()) {
    for (const std::string_view name : split(option->names, ' ')) {
      SCOPED_TRACE(name);
      EXPECT_TRUE(names.insert(name).second);
      EXPECT_THAT(terminal_help(name), HasSubstr(name));
      if (name != "--config") expect_declared_behaviour(*option, name);
    }
  }
}

TEST(Table, NoFlagOfOursShadowsAPrefixThatWorksInVllm) {
  for (const InVllm release : {InVllm::older, InVllm::newer}) {
    std::map<std::string_view, std::vector<const Option*>> meanings;
    for (const Option* option : all_options()) {
      if (option->in_vllm != InVllm::all && option->in_vllm != release) continue;
      for (size_t size = 3; option->name().starts_with("--") && size <= option->name().size();
           ++size) {
        meanings[option->name().substr(0, size)].push_back(option);
      }
    }
    for (const auto& [prefix, options] : meanings) {
      if (options.size() > 1 || std::string_view("--no-").starts_with(prefix)) continue;
      const Option* found = find_flag(prefix).option;
      // Where the releases disagree, the older one wins.
      EXPECT_TRUE(found == options.front() || found->in_vllm == InVllm::older) << prefix;
    }
  }
}

TEST(Table, SaysThatFp8SelectsMxint8) {
  const Resolved result = resolved({"--kv-cache-dtype", "fp8"});
  EXPECT_EQ(result.options.engine.kv_cache_dtype, EngineOptions::KvCacheDtype::mxint8);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("--kv-cache-dtype fp8 selects mxint8")));
}

TEST(Help, NarrowsToATopic) {
  EXPECT_THAT(terminal_help("max_num"),
              AllOf(HasSubstr("--max-num-seqs N"), Not(HasSubstr("--port"))));
  EXPECT_THAT(terminal_help("http"), AllOf(HasSubstr("--port N"), HasSubstr("Default: 8000")));
  EXPECT_THROW(terminal_help("frobnicate"), Error);
}

TEST(Help, MatchesThePageInDocs) {
  EXPECT_EQ(read_text_file("docs/options.md"), markdown_help())
      << "Run: scripts/run serve --help=markdown > docs/options.md";
}

}  // namespace
}  // namespace tokenmill::options
