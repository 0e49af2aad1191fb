#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/temporary_folder.h"
#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class ConfigFile : public testing::Test {
 protected:
  Arguments with(std::string_view yaml, Arguments others = {}) const {
    others.insert(others.end(), {"--config", folder_.write("options.yaml", yaml)});
    return others;
  }

 private:
  TemporaryFolder folder_;
};

TEST_F(ConfigFile, TakesEveryKindOfValue) {
  const Options options = parse_exactly(with(R"(
model: org/name  # A comment.
max_model_len: 4K
max-num-seq: "16"
revision: 1.10
served-model-name:
  - a
  - 007
api-key: 0123
allowed-origins: [x]
enable-prefix-caching: False
enable-log-requests: yes
quantization: false
hf-token: true
tokenizer: null
hf-overrides: {a: {b: 1, c: "1", d: 0.5, e: true, f: null, g: [n, inf]}}
override-generation-config: '{"top_k": 3}'
default-chat-template-kwargs.think: false
)"))
                              .options;
  EXPECT_EQ(options.source.model, "org/name");
  EXPECT_EQ(options.engine.max_model_len, 4096);
  EXPECT_EQ(options.engine.max_num_seqs, 16);
  EXPECT_EQ(options.source.revision, "1.10");
  EXPECT_THAT(options.frontend.served_model_names, ElementsAre("a", "007"));
  EXPECT_THAT(options.server.api_keys, ElementsAre("0123"));
  EXPECT_THAT(options.server.allowed_origins, ElementsAre("x"));
  EXPECT_FALSE(options.engine.enable_prefix_caching);
  EXPECT_TRUE(options.frontend.enable_log_requests);
  EXPECT_EQ(options.source.hf_token, "");
  EXPECT_EQ(options.source.tokenizer, "");
  EXPECT_EQ(options.engine.hf_overrides,
            R"({"a":{"b":1,"c":"1","d":0.5,"e":true,"f":null,"g":["n","inf"]}})");
  EXPECT_EQ(options.frontend.override_generation_config, R"({"top_k":3})");
  EXPECT_EQ(options.frontend.default_chat_template_kwargs, R"({"think":false})");
}

TEST_F(ConfigFile, YieldsToTheCommandLineAndWinsOverVariables) {
  const Options options =
      parse(with("model: other\nport: 1\nmax-model-len: 9\napi-key: file\nhf-overrides.a: 1\n",
                 {"--port", "2", "--max-model-len", "None", "--hf-overrides.b", "2"}),
            {{"VLLM_API_KEY", "variable"}});
  EXPECT_EQ(options.source.model, "model");
  EXPECT_EQ(options.server.port, 2);
  EXPECT_EQ(options.engine.max_model_len, std::nullopt);
  EXPECT_THAT(options.server.api_keys, ElementsAre("file"));
  EXPECT_EQ(options.engine.hf_overrides, R"({"a":1,"b":2})");
}

TEST_F(ConfigFile, ReadsWhatEditorsSave) {
  using namespace std::string_view_literals;
  for (const std::string_view yaml :
       {"\xEF\xBB\xBFport: 7\r\nhost: h\r\n"sv, "port: 7\rhost: h\r"sv, "---\nport: 7\n...\n"sv,
        "\xFF\xFEp\0o\0r\0t\0:\0 \0007\0"sv, R"({"port": 7})"sv, "--port: 7"sv}) {
    EXPECT_EQ(parse(with(yaml)).server.port, 7) << yaml;
  }
  EXPECT_EQ(parse(with("# Nothing yet.\n")).server.port, 8000);
}

// As Windows saves it, for text that is all ASCII.
std::string as_utf16(std::string_view text, bool is_big_endian) {
  std::string bytes = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : text) {
    bytes += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  }
  return bytes;
}

// With comments, blank lines, _ for - in its keys, and any line ending and encoding.
std::string as_people_save_it(const Arguments& lines, std::mt19937& random) {
  const std::string ending = random() % 2 == 0 ? "\n" : "\r\n";
  std::string text;
  for (std::string line : lines) {
    const auto colon = std::ranges::find(line, ':');
    if (random() % 2 == 0 && colon != line.end()) std::replace(line.begin(), colon, '-', '_');
    if (random() % 2 == 0) line += "  # port: 1";
    text += line + ending;
  }
  const auto encoding = random() % 4;
  return encoding < 2    ? as_utf16(text, encoding == 0)
         : encoding == 2 ? "\xEF\xBB\xBF" + text
                         : text;
}

TEST_F(ConfigFile, GivesTheSameOptionsAndLinesHoweverItIsSaved) {
  Arguments lines = {"max-model-len: 4K",
                     "",
                     "# A comment.",
                     "served-model-name:",
                     "  - chat",
                     "enable-prefix-caching: false",
                     "chat-template: my-template.jinja",
                     "speculative-config:",
                     "  num-speculative-tokens: 3"};
  Arguments faulty = lines;
  faulty.emplace_back("  prompt-lookup-max: many");
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const Options options = parse(with(as_people_save_it(lines, random)));
    EXPECT_EQ(options.engine.max_model_len, 4096);
    EXPECT_THAT(options.frontend.served_model_names, ElementsAre("chat"));
    EXPECT_FALSE(options.engine.enable_prefix_caching);
    EXPECT_EQ(options.frontend.chat_template, "my-template.jinja");
    EXPECT_EQ(options.engine.speculation.num_speculative_tokens, 3);
    EXPECT_EQ(options.server.port, 8000);
    EXPECT_THAT(failure(with(as_people_save_it(faulty, random))),
                HasSubstr("options.yaml, line 10: --speculative-config.prompt_lookup_max must"));
  }
}

TEST_F(ConfigFile, NamesTheLineOfAValueThatIsRefusedAfterItWasRead) {
  for (const char* yaml :
       {"port: 1\nenable-sleep-mode: true\n", "port: 1\nenable-auto-tool-choice: true\n",
        "pooler-config:\n  colour: red\n", "port: 1\nlora-modules: [nameless]\n",
        "max-num-seqs: 9\nmax-num-batched-tokens: 8\n", "uds-mode: 600\nuds-mode: 9\n",
        "speculative-config.adaptive: no\nspeculative-config.model: [a]\n",
        "port: 1\nspeculative-config.method: draft_model\n"}) {
    EXPECT_THAT(failure(with(yaml)), HasSubstr("options.yaml, line 2: --")) << yaml;
  }
}

TEST_F(ConfigFile, IsNotBlamedForTheCommandLine) {
  EXPECT_THAT(failure(with("uds-mode: 600\n", {"--uds-mode", "9"})), StartsWith("--uds-mode must"));
  const char* yaml = "pooler-config.normalize: true\npooler-config.dimensions: 0\n";
  EXPECT_THAT(failure(with(yaml, {"--pooler-config.normalize", "2"})), StartsWith("--pooler"));
  EXPECT_THAT(failure(with(yaml, {"--pooler-config.normalize", "0"})), HasSubstr("line 2: --"));
}

TEST_F(ConfigFile, NamesTheLineAtFault) {
  EXPECT_THAT(failure(with("port: 1\nprot: 2\n")),
              HasSubstr("options.yaml, line 2: unknown option --prot; did you mean --port?"));
  EXPECT_THAT(failure(with("\n\nport: [1, 2]\n")), HasSubstr("line 3: --port must be"));
  EXPECT_THAT(failure(with("port: true\n")), HasSubstr("--port needs a value"));
  EXPECT_THAT(failure(with("port: 1\n  host: h\n")), HasSubstr("line 2: invalid YAML"));
  EXPECT_THAT(failure(with("hf-overrides:\n\ta: 1\n")), HasSubstr("not tabs"));
  EXPECT_THAT(failure(with("port:\u00A01\nhost: h\n")), HasSubstr("no-break spaces"));
  EXPECT_THAT(failure(with("```yaml\nport: 1\n```\n")), HasSubstr("Markdown"));
  EXPECT_THAT(failure(with("- port\n")), HasSubstr("line 1: expected lines such as"));
  EXPECT_THAT(failure(with("config: other.yaml\n")), HasSubstr("only on the command line"));
  EXPECT_THAT(failure(with("hf-overrides: &a {b: *a}\n")), HasSubstr("too large"));
  EXPECT_THAT(failure(with("port: 1\napi-key:hunter2\n")),
              AllOf(HasSubstr("line 2"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(failure({"--config", "absent.yaml"}), HasSubstr("cannot open absent.yaml"));
}

}  // namespace
}  // namespace tokenmill::options
